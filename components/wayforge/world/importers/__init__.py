"""Users' meshes and maps, converted to metres with Z up."""

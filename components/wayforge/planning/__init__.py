"""Routes over a walkability map."""

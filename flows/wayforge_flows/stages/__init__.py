"""Each stage turns a config and input folders into one output folder."""

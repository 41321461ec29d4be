"""A real robot's recordings as a dataset (ABot-N1 4.2)."""

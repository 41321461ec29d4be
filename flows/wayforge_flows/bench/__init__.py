"""Wayforge beside its peers, in one run."""

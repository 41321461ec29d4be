"""Policies and their checkpoints."""

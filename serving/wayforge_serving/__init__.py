"""A policy behind Triton, and its client."""

"""Stages, the Prefect flows that chain them, and the command line."""

"""Stages, the Prefect flows that chain them, and the command line."""

from wayforge_flows.environment import prepare

prepare()

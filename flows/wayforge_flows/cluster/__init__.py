"""Stages as Kubernetes Jobs over a shared volume."""

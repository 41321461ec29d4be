"""Cameras in a scene to RGB, depth and instance ids."""

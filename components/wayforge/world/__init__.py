"""Scenes: generated or imported geometry, and where a robot can stand in it."""

"""Wayforge's library: scenes, rendering, data, models, training and evaluation."""

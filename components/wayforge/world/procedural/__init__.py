"""Seeded buildings."""

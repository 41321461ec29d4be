"""Closed-loop scores, baselines and reports."""

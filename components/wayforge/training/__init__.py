"""Supervised training and GRPO."""

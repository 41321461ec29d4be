"""ABot-N1: a VLM picks a pixel to walk to, and an action expert follows it."""

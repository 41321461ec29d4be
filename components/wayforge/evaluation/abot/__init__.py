"""What ABot-N1's public evaluator needs to score a Wayforge policy in Wayforge's scenes. Nothing here imports it."""

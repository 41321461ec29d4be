"""The closed loop that records demonstrations and evaluates policies."""

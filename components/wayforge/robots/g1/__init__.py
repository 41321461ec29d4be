"""The Unitree G1: its model, gait, motion editing and tracker."""

"""Training the G1's tracker: imitation of a teacher, then PPO in MuJoCo."""

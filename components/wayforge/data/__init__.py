"""LeRobot v3 datasets: writing, reading, sampling and validation."""

# A Unitree G1. For point goal it walks under its own velocity control, with typical limits.
# The traverse task takes the cameras alone, and measures `forward` from the forehead.
body:
  radius: 0.28
  height: 1.35
  max_speed: 0.6
  max_side_speed: 0.25
  max_turn_rate: 1.0
  acceleration: 0.8
  turn_acceleration: 2.0
  lag: 0.3
width: 96
height: 72
cameras:
  - {name: front, elevation: 1.3, pitch: 0.1, fov: 1.52}
  - {name: down, elevation: 1.25, pitch: 0.95, fov: 1.4}

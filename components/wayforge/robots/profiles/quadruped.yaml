# A dog-sized quadruped with a fisheye in its nose. The figures are typical ones: put your own in a copy.
body:
  footprint: [[0.35, 0.0], [0.3, 0.16], [-0.3, 0.16], [-0.35, 0.0], [-0.3, -0.16], [0.3, -0.16]]
  height: 0.5
  max_speed: 1.0
  max_side_speed: 0.4
  max_turn_rate: 1.8
  acceleration: 1.5
  turn_acceleration: 4.0
  lag: 0.2
cameras:
  - {name: front, forward: 0.27, elevation: 0.38, pitch: 0.15, fov: 1.92, centre_row: 0.3125}

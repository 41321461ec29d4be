# A differential-drive base with a wide camera on a mast. The figures are typical ones: put your own in a copy.
body:
  radius: 0.22
  height: 1.0
  max_speed: 0.8
  max_side_speed: 0
  max_turn_rate: 1.8
  acceleration: 1.0
  turn_acceleration: 3.0
  lag: 0.15
cameras:
  - {name: front, forward: -0.1, elevation: 0.9, pitch: 0.4, fov: 1.7, centre_row: 0.5}

# Great Expectations suites, one for each table of `measures.py`. A description is also the message of its failure.
files:
  - {type: expect_column_values_to_be_in_set, column: schema_problem, value_set: [""], description: Every file is whole and has the declared schema}
frames:
  - {type: expect_column_values_to_be_between, column: values_not_finite, max_value: 0, description: No value is NaN or infinite}
  - {type: expect_column_values_to_be_between, column: blank_views, max_value: 0, description: No camera frame is blank or undecodable}
  - {type: expect_column_values_to_be_between, column: timestamp_error, max_value: 0.001, description: Timestamps follow the frame rate}
point:
  - {type: expect_column_values_to_be_in_set, column: pixel_in_image, value_set: [true], description: Affordance pixels lie inside their image}
  - {type: expect_column_values_to_be_between, column: pixel_clearance_in_radii, min_value: 0, strict_min: true, description: Affordance pixels land on walkable ground}
  - {type: expect_column_values_to_be_between, column: stride_over_limit, max_value: 1.01, description: Waypoints keep to the speed limit}
  - {type: expect_column_values_to_be_between, column: heading_norm_error, max_value: 0.001, description: Headings are unit vectors}
  - {type: expect_column_values_to_be_in_set, column: arrive_is_binary, value_set: [true], description: Arrive flags are 0 or 1}
  - {type: expect_column_values_to_be_between, column: goal_distance, max_value: 100, description: Goals are within 100 m}
multitask:
  - {type: expect_column_values_to_be_in_set, column: task_is_known, value_set: [true], description: Each frame is of a known task}
  - {type: expect_column_values_to_be_in_set, column: target_in_image, value_set: [true], description: Target pixels lie inside their image}
  - {type: expect_column_values_to_be_in_set, column: step_in_order, value_set: [true], description: Steps run in order through the sentences of their instruction}
  - {type: expect_column_values_to_be_in_set, column: reasons_if_due, value_set: [true], description: Object-goal frames and no others hold written reasoning}
traverse:
  - {type: expect_column_values_to_be_between, column: beyond_limits, max_value: 0, description: Joints keep within their limits}
  - {type: expect_column_values_to_be_between, column: slide, max_value: 0.006, description: Feet do not slide in stance}
  - {type: expect_column_values_to_be_between, column: sinking, max_value: 0.006, description: Feet do not sink into the floor}
  - {type: expect_column_values_to_be_between, column: penetration, max_value: 0.001, description: The body penetrates no obstacle or wall}
  - {type: expect_column_values_to_be_between, column: quaternion_norm_error, max_value: 0.001, description: Quaternions have unit length}
scenes:
  - {type: expect_column_values_to_be_between, column: splits, max_value: 1, description: No scene is in two splits}

# `prefect deploy --all` registers these with your Prefect server. Workers need Wayforge installed.
name: wayforge
pull: []
deployments:
  - name: navigator
    description: From scenes to a registered, served policy.
    entrypoint: wayforge_flows.flows:navigator
    parameters: {preset: laptop, workspace: runs/laptop, overrides: []}
    concurrency_limit: 1
    work_pool: &pool
      name: wayforge
      job_variables: {working_dir: "{{ $PWD }}"} # a worker's own temporary folder would take the run with it
  - name: dataset
    description: From scenes to a validated dataset.
    entrypoint: wayforge_flows.flows:dataset
    parameters: {preset: laptop, workspace: runs/laptop, overrides: []}
    concurrency_limit: 1
    work_pool: *pool
  - name: evaluation
    description: Any registered version on the test scenes. Each night, the champion.
    entrypoint: wayforge_flows.flows:evaluation
    parameters: {model: null, preset: laptop, workspace: runs/laptop, overrides: []}
    schedules: [{cron: "0 2 * * *", timezone: UTC}]
    concurrency_limit: 1
    work_pool: *pool
  - name: edge
    description: A registered version as a Jetson bundle, with its engines built and checked.
    entrypoint: wayforge_flows.flows:edge
    parameters: {model: null, preset: laptop, workspace: runs/laptop, overrides: []}
    concurrency_limit: 1
    work_pool: *pool
  - name: tracker
    description: From motions to a whole-body tracker for the G1.
    entrypoint: wayforge_flows.flows:tracker
    parameters: {preset: tracker, workspace: runs/tracker, overrides: []}
    concurrency_limit: 1
    work_pool: *pool

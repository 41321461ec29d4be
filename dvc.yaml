# Outputs persist, since each stage replaces its own folder atomically and skips itself if its manifest still holds.
# While they are not cached, `dvc pull` on a fresh clone asks for `data/` alone. `wayforge share` caches them on S3.
stages:
  generate:
    cmd: wayforge generate --config params.yaml --workspace runs/dvc
    params: [params.yaml: null]
    deps: [components, flows]
    outs: [runs/dvc/dataset: {cache: false, persist: true}]
    always_changed: true # DVC cannot see the imported scenes that params.yaml names; the manifest can
  validate:
    cmd: wayforge validate --config params.yaml --workspace runs/dvc
    params: [params.yaml: null]
    deps: [components, flows, runs/dvc/dataset]
    outs: [runs/dvc/validation: {cache: false, persist: true}]
  train:
    cmd: wayforge train --config params.yaml --workspace runs/dvc
    params: [params.yaml: null]
    deps: [components, flows, runs/dvc/dataset, runs/dvc/validation]
    outs: [runs/dvc/sft: {cache: false, persist: true}]
  posttrain:
    cmd: wayforge posttrain --config params.yaml --workspace runs/dvc
    params: [params.yaml: null]
    deps: [components, flows, runs/dvc/dataset, runs/dvc/sft]
    outs: [runs/dvc/grpo: {cache: false, persist: true}]
  gate:
    cmd: wayforge gate --config params.yaml --workspace runs/dvc
    params: [params.yaml: null]
    deps: [components, flows, runs/dvc/sft, runs/dvc/grpo]
    outs: [runs/dvc/gate: {cache: false, persist: true}]
  report:
    cmd: wayforge report --config params.yaml --workspace runs/dvc
    params: [params.yaml: null]
    deps: [components, flows, runs/dvc/gate]
    outs: [runs/dvc/evaluation: {cache: false, persist: true}]
  register:
    cmd: wayforge register --config params.yaml --workspace runs/dvc
    params: [params.yaml: null]
    deps: [components, flows, runs/dvc/evaluation]
    outs: [runs/dvc/registration: {cache: false, persist: true}]
  export:
    cmd: wayforge export --config params.yaml --workspace runs/dvc
    params: [params.yaml: null]
    deps: [components, flows, serving, runs/dvc/registration]
    outs: [runs/dvc/triton: {cache: false, persist: true}]

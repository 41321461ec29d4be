- op: add
  path: /spec/template/spec/securityContext
  value:
    runAsNonRoot: true
    runAsUser: 1000
    runAsGroup: 1000
    fsGroup: 1000
    fsGroupChangePolicy: OnRootMismatch
    seccompProfile: {type: RuntimeDefault}
- op: add
  path: /spec/template/spec/containers/0/securityContext
  value: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
# A Service named mlflow would otherwise set MLFLOW_PORT, which MLflow reads as an option.
- {op: add, path: /spec/template/spec/enableServiceLinks, value: false}

apiVersion: apps/v1
kind: Deployment
metadata: {name: mlflow}
spec:
  selector: {matchLabels: {app: mlflow}}
  template:
    metadata: {labels: {app: mlflow}}
    spec:
      automountServiceAccountToken: false
      containers:
        - name: server
          image: wayforge
          command: [/app/mlflow/serve.sh, --allowed-hosts, "mlflow:5000,localhost:*,127.0.0.1:*"]
          env: [{name: MLFLOW_HOST, value: 0.0.0.0}, {name: XDG_CACHE_HOME, value: /tmp}]
          envFrom: [{secretRef: {name: mlflow}}]
          ports: [{name: http, containerPort: 5000}]
          resources: {requests: {cpu: 500m, memory: 2Gi}, limits: {memory: 4Gi}}
          startupProbe: {httpGet: {path: /health, port: http}, failureThreshold: 60}
          readinessProbe: {httpGet: {path: /health, port: http}}
          livenessProbe: {httpGet: {path: /health, port: http}, timeoutSeconds: 10}
---
apiVersion: v1
kind: Service
metadata: {name: mlflow}
spec:
  selector: {app: mlflow}
  ports: [{port: 5000, targetPort: http}]

# One replica, since it holds each robot's history. It follows the alias, and restarts until there is a champion.
apiVersion: apps/v1
kind: Deployment
metadata: {name: triton}
spec:
  strategy: {type: Recreate}
  selector: {matchLabels: {app: triton}}
  template:
    metadata: {labels: {app: triton}}
    spec:
      automountServiceAccountToken: false
      containers:
        - name: server
          image: wayforge-triton
          command: [wayforge, serve, --policy, "models:/navigator@champion", --host, 0.0.0.0]
          env:
            - {name: MLFLOW_TRACKING_URI, value: "http://mlflow:5000"}
            - {name: WAYFORGE_TOKEN, valueFrom: {secretKeyRef: {name: triton, key: token}}}
          ports: [{name: grpc, containerPort: 8001}]
          volumeMounts: [{name: shm, mountPath: /dev/shm}]
          resources: {requests: {cpu: "2", memory: 4Gi}, limits: {memory: 8Gi}}
          startupProbe: {grpc: {port: 8001}, failureThreshold: 90}
          readinessProbe: {grpc: {port: 8001}}
          livenessProbe: {grpc: {port: 8001}, timeoutSeconds: 10}
      volumes: [{name: shm, emptyDir: {medium: Memory}}]
---
apiVersion: v1
kind: Service
metadata: {name: triton}
spec:
  selector: {app: triton}
  ports: [{port: 8001, targetPort: grpc}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: robots}
spec:
  podSelector: {matchLabels: {app: triton}}
  ingress: [{ports: [{port: 8001}]}]

apiVersion: apps/v1
kind: Deployment
metadata: {name: prefect}
spec:
  strategy: {type: Recreate}
  selector: {matchLabels: {app: prefect}}
  template:
    metadata: {labels: {app: prefect}}
    spec:
      automountServiceAccountToken: false
      containers:
        - name: server
          image: wayforge
          command: [prefect, server, start, --host, 0.0.0.0, --analytics-off]
          env:
            - {name: DO_NOT_TRACK, value: "1"}
            - {name: PREFECT_UI_API_URL, value: /api}
            - {name: PREFECT_UI_STATIC_DIRECTORY, value: /tmp/ui}
            - {name: PREFECT_API_DATABASE_CONNECTION_URL, valueFrom: {secretKeyRef: {name: prefect, key: database}}}
            - {name: PREFECT_SERVER_API_AUTH_STRING, valueFrom: {secretKeyRef: {name: prefect, key: login}}}
          ports: [{name: http, containerPort: 4200}]
          resources: {requests: {cpu: 500m, memory: 1Gi}, limits: {memory: 2Gi}}
          startupProbe: {httpGet: {path: /api/health, port: http}, failureThreshold: 60}
          readinessProbe: {httpGet: {path: /api/health, port: http}}
          livenessProbe: {httpGet: {path: /api/health, port: http}, timeoutSeconds: 10}
---
apiVersion: v1
kind: Service
metadata: {name: prefect}
spec:
  selector: {app: prefect}
  ports: [{port: 4200, targetPort: http}]
---
# Runs the flows, which send their stages out as Jobs. It registers the deployments as it starts.
apiVersion: apps/v1
kind: Deployment
metadata: {name: worker}
spec:
  strategy: {type: Recreate}
  selector: {matchLabels: {app: worker}}
  template:
    metadata: {labels: {app: worker}}
    spec:
      serviceAccountName: flow
      containers:
        - name: worker
          image: wayforge
          workingDir: /data
          command:
            - sh
            - -c
            - >-
              prefect work-pool create wayforge --type process --overwrite &&
              prefect --no-prompt deploy --all --prefect-file /app/prefect.yaml &&
              exec prefect worker start --pool wayforge --with-healthcheck
          env:
            - {name: DO_NOT_TRACK, value: "1"}
            - {name: WAYFORGE_EXECUTOR, value: kubernetes}
            - {name: MLFLOW_TRACKING_URI, value: "http://mlflow:5000"}
            - {name: PREFECT_API_URL, value: "http://prefect:4200/api"}
            - {name: PREFECT_API_AUTH_STRING, valueFrom: {secretKeyRef: {name: prefect, key: login}}}
          volumeMounts: [{name: data, mountPath: /data}]
          resources: {requests: {cpu: "1", memory: 2Gi}, limits: {memory: 8Gi}}
          startupProbe: {httpGet: {path: /health, port: 8080}, failureThreshold: 60}
          readinessProbe: {httpGet: {path: /health, port: 8080}}
      volumes: [{name: data, persistentVolumeClaim: {claimName: wayforge}}]

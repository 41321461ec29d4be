apiVersion: v1
kind: Namespace
metadata:
  name: wayforge
  labels: {pod-security.kubernetes.io/enforce: restricted}
---
# Workspaces, scenes and caches. Its storage class must be one that many nodes can write, with working file locks.
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: wayforge}
spec:
  accessModes: [ReadWriteMany]
  resources: {requests: {storage: 2Ti}}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: only-from-inside}
spec:
  podSelector: {}
  ingress: [{from: [{podSelector: {}}]}]

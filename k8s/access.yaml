# Only the flow talks to the API, and only about its own Jobs.
apiVersion: v1
kind: ServiceAccount
metadata: {name: flow}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: flow}
rules:
  - {apiGroups: [batch], resources: [jobs], verbs: [create, get, list, delete]}
  - {apiGroups: [""], resources: [services], verbs: [create]}
  - {apiGroups: [""], resources: [pods, events], verbs: [list]}
  - {apiGroups: [""], resources: [pods/log], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: flow}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: flow}
subjects: [{kind: ServiceAccount, name: flow}]

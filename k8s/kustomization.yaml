apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: wayforge
resources: [namespace.yaml, access.yaml, prefect.yaml, mlflow.yaml, triton.yaml]
patches:
  - {path: unprivileged.yaml, target: {kind: Deployment}}
# In an overlay, give each a `newName` in your registry. Jobs take theirs from the `kubernetes` settings.
images:
  - {name: wayforge, newTag: 0.1.0}
  - {name: wayforge-triton, newTag: 0.1.0}

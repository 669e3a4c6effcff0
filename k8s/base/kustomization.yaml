# What both variants share. It names no database, so apply a variant and not this.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - statefulset.yaml
  - services.yaml
  - network-policy.yaml

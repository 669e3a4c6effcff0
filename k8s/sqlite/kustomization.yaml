apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: lockd
# The older field names are the ones that both Debian 12's kubectl and a current one read.
bases:
  - ../base
resources:
  - volume.yaml
patchesStrategicMerge:
  - statefulset.yaml

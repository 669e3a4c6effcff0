apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: lockd
# The older field names, since Debian 12's kubectl cannot read their successors.
bases:
  - ../base
resources:
  - disruption-budget.yaml
patchesStrategicMerge:
  - statefulset.yaml

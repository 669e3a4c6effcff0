apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: lockd
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: lockd

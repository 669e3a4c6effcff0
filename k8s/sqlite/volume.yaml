# One claim and not a template, which would give a second pod a database, and so locks, of its own.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: lockd-data
spec:
  # ReadWriteOnce would admit a second pod on the same node.
  accessModes: [ReadWriteOncePod]
  resources:
    requests:
      storage: 10Gi

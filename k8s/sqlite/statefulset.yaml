apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: lockd
spec:
  replicas: 1
  template:
    spec:
      containers:
        - name: lockd
          env:
            - name: LOCKD_DB
              value: /var/lib/lockd/lockd.db
          volumeMounts:
            - {name: data, mountPath: /var/lib/lockd}
      volumes:
        - name: data
          persistentVolumeClaim: {claimName: lockd-data}

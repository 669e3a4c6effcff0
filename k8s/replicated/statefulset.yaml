apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: lockd
spec:
  replicas: 3
  updateStrategy:
    type: RollingUpdate
  # Longer than DNS is usually cached, so clients can find the new pod before the next one goes.
  minReadySeconds: 35
  template:
    spec:
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: DoNotSchedule
          # Or a drained node would count as the emptiest, and its pod could go nowhere else.
          nodeTaintsPolicy: Honor
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: lockd
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: lockd
      containers:
        - name: lockd
          env:
            # Not in the optional Secret: no pod may start without the shared database.
            - name: LOCKD_DB
              valueFrom:
                secretKeyRef: {name: lockd-db, key: url}
          lifecycle:
            # Keep answering until every node has taken this pod out of the Service.
            preStop:
              exec:
                command: [sleep, "5"]

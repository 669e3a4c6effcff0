# A shell on the SQLite variant's volume, for a restore. It cannot start while the server has the volume.
apiVersion: v1
kind: Pod
metadata:
  name: lockd-restore
  namespace: lockd
spec:
  restartPolicy: Never
  automountServiceAccountToken: false
  enableServiceLinks: false
  # As process 1, sleep ignores TERM.
  terminationGracePeriodSeconds: 1
  securityContext:
    runAsNonRoot: true
    runAsUser: 10001
    runAsGroup: 10001
    fsGroup: 10001
    seccompProfile:
      type: RuntimeDefault
  containers:
    - name: restore
      image: registry.example.com/lockd:0.3.1
      command: [sleep, infinity]
      workingDir: /var/lib/lockd
      resources:
        requests: {cpu: 100m, memory: 256Mi}
        limits: {memory: 256Mi}
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities:
          drop: [ALL]
      volumeMounts:
        - {name: data, mountPath: /var/lib/lockd}
  volumes:
    - name: data
      persistentVolumeClaim: {claimName: lockd-data}

# Unlike a Deployment, this gives each pod a lasting name, and ends a pod before it starts its replacement.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: lockd
spec:
  serviceName: lockd-pods
  # Or one pod that is not ready would keep the others from being created.
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      app.kubernetes.io/name: lockd
  template:
    metadata:
      labels:
        app.kubernetes.io/name: lockd
    spec:
      automountServiceAccountToken: false
      # The Service would add LOCKD_* variables, which is where lockd reads its options.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: lockd
          image: registry.example.com/lockd:0.3.1
          args:
            - serve
            - --grpc=0.0.0.0:7420
            - --http=0.0.0.0:7421
            - --keys=/etc/lockd/keys/keys.jsonl
            - --tls-cert=/etc/lockd/tls/tls.crt
            - --tls-key=/etc/lockd/tls/tls.key
          envFrom:
            # A Secret, since the URLs in LOCKD_ALERT, LOCKD_REDIS and LOCKD_STATUS_DB hold passwords.
            - secretRef:
                name: lockd-options
                optional: true
          ports:
            - name: grpc
              containerPort: 7420
            - name: https
              containerPort: 7421
          # Nothing is answered until the tables are migrated, and a kill would undo the migration.
          startupProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 300
          # Not /readyz: a restart cannot mend the database, and lockd cannot start without it.
          livenessProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 3
          readinessProbe:
            httpGet: {path: /readyz, port: https, scheme: HTTPS}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 3
          # No CPU limit: throttling in the middle of a write would hold up every replica's heartbeats.
          resources:
            requests: {cpu: 250m, memory: 512Mi}
            limits: {memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            # A folder and not a subPath, which would never see a changed Secret.
            - {name: keys, mountPath: /etc/lockd/keys, readOnly: true}
            - {name: tls, mountPath: /etc/lockd/tls, readOnly: true}
            # SQLite spills large sorts here.
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: keys
          secret: {secretName: lockd-keys, defaultMode: 0440}
        - name: tls
          secret: {secretName: lockd-tls, defaultMode: 0440}
        - name: tmp
          emptyDir: {}

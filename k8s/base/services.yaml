# Any ready pod: for the dashboard, and for clients that take one address.
apiVersion: v1
kind: Service
metadata:
  name: lockd
spec:
  selector:
    app.kubernetes.io/name: lockd
  ports:
    - {name: grpc, port: 7420, targetPort: grpc}
    - {name: https, port: 7421, targetPort: https}
---
# A name for each pod, so that a client can leave a frozen one before Kubernetes notices.
apiVersion: v1
kind: Service
metadata:
  name: lockd-pods
spec:
  clusterIP: None
  # Prometheus must still find a pod that has lost its database, and clients must not cache "no such name".
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: lockd
  ports:
    - {name: grpc, port: 7420, targetPort: grpc}
    - {name: https, port: 7421, targetPort: https}

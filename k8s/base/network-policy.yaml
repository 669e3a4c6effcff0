# Egress stays open: only you know where the database, Redis, the warehouse and the alert receivers are.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: lockd
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: lockd
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels:
              lockd-client: "true"
      ports:
        - {port: 7420, protocol: TCP}
        - {port: 7421, protocol: TCP}

# In: this namespace, and namespaces labelled poolhouse/access=true. Out: nothing, as the service calls nobody.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: poolhouse
spec:
  podSelector:
    matchLabels: { app.kubernetes.io/name: poolhouse }
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{ port: http }]
      from:
        - podSelector: {}
        - namespaceSelector:
            matchLabels: { poolhouse/access: "true" }

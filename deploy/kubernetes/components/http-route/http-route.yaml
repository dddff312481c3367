# The network policy admits the gateway once the namespace of its proxy pods is labelled poolhouse/access=true.
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: poolhouse
spec:
  parentRefs:
    - { name: gateway, namespace: gateway } # yours; a listener must allow routes from this namespace
  hostnames: [poolhouse.example]
  # Every route but /metrics, which needs no key. Early releases of the Gateway API allow eight matches in a rule.
  rules:
    - matches:
        - path: { type: PathPrefix, value: /pool }
        - path: { type: PathPrefix, value: /downsample }
        - path: { type: PathPrefix, value: /gradient }
        - path: { type: PathPrefix, value: /unpool }
        - path: { type: PathPrefix, value: /v2 }
        - path: { type: PathPrefix, value: /audit }
        - path: { type: PathPrefix, value: /diff }
        - path: { type: PathPrefix, value: /fix }
      backendRefs:
        - { name: poolhouse, port: 80 }
      # None, as a gateway's default may count a slow upload. The service itself drops a client that falls silent.
      timeouts: { request: 0s }
    - matches:
        - path: { type: PathPrefix, value: /shape }
        - path: { type: PathPrefix, value: /explain }
        - path: { type: PathPrefix, value: /compare }
        - path: { type: PathPrefix, value: /vectors }
        - path: { type: PathPrefix, value: /translate }
        - path: { type: PathPrefix, value: /parse }
        - path: { type: PathPrefix, value: /tensor }
      backendRefs:
        - { name: poolhouse, port: 80 }
      timeouts: { request: 0s }
    - matches:
        - path: { type: PathPrefix, value: /healthz }
        - path: { type: PathPrefix, value: /readyz }
        - path: { type: PathPrefix, value: /info }
        - path: { type: PathPrefix, value: /playground }
        - path: { type: PathPrefix, value: /docs }
        - path: { type: PathPrefix, value: /static-offline-docs }
        - path: { type: Exact, value: /openapi.json }
        - path: { type: Exact, value: / }
      backendRefs:
        - { name: poolhouse, port: 80 }
      timeouts: { request: 0s }

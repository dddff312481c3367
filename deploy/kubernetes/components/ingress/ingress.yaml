# ingress-nginx is retired: prefer ../http-route.
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: poolhouse
  annotations: # for ingress-nginx; another controller needs its own way to say the same
    nginx.ingress.kubernetes.io/proxy-body-size: 256m # POOLHOUSE_MAX_BODY_BYTES
    nginx.ingress.kubernetes.io/proxy-next-upstream: error timeout http_503 non_idempotent # pooling is idempotent
spec:
  ingressClassName: nginx
  rules:
    - host: poolhouse.example
      http:
        paths: # every route but /metrics, which needs no key
          - path: /
            pathType: Exact
            backend: &service
              service: { name: poolhouse, port: { name: http } }
          - { path: /pool, pathType: Prefix, backend: *service }
          - { path: /downsample, pathType: Prefix, backend: *service }
          - { path: /gradient, pathType: Prefix, backend: *service }
          - { path: /unpool, pathType: Prefix, backend: *service }
          - { path: /v2, pathType: Prefix, backend: *service }
          - { path: /shape, pathType: Prefix, backend: *service }
          - { path: /explain, pathType: Prefix, backend: *service }
          - { path: /compare, pathType: Prefix, backend: *service }
          - { path: /vectors, pathType: Prefix, backend: *service }
          - { path: /translate, pathType: Prefix, backend: *service }
          - { path: /parse, pathType: Prefix, backend: *service }
          - { path: /audit, pathType: Prefix, backend: *service }
          - { path: /diff, pathType: Prefix, backend: *service }
          - { path: /fix, pathType: Prefix, backend: *service }
          - { path: /tensor, pathType: Prefix, backend: *service }
          - { path: /healthz, pathType: Prefix, backend: *service }
          - { path: /readyz, pathType: Prefix, backend: *service }
          - { path: /info, pathType: Prefix, backend: *service }
          - { path: /playground, pathType: Prefix, backend: *service }
          - { path: /docs, pathType: Prefix, backend: *service }
          - { path: /static-offline-docs, pathType: Prefix, backend: *service }
          # ingress-nginx may refuse a dot in a path of the other two types.
          - { path: /openapi.json, pathType: ImplementationSpecific, backend: *service }

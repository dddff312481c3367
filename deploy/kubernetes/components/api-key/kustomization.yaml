# Put the key in a file named api-key beside this one, which git ignores:  openssl rand -hex 32 > api-key
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
secretGenerator:
  - name: poolhouse-api-key
    files: [api-key]
patches:
  - patch: |
      apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: poolhouse
      spec:
        template:
          spec:
            containers:
              - name: poolhouse
                env:
                  - name: POOLHOUSE_API_KEY
                    valueFrom:
                      secretKeyRef: { name: poolhouse-api-key, key: api-key }

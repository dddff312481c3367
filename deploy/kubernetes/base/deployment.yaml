apiVersion: apps/v1
kind: Deployment
metadata:
  name: poolhouse
spec: # the autoscaler owns `replicas`
  strategy:
    rollingUpdate: { maxUnavailable: 0, maxSurge: 1 }
  template:
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false # they would set POOLHOUSE_PORT to a URL
      # The drain, the longest silence in a request and in its answer, and 20 s of work. A slower upload is cut.
      terminationGracePeriodSeconds: 90
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app.kubernetes.io/name: poolhouse }
      containers:
        - name: poolhouse
          image: poolhouse
          args: [serve, --host, 0.0.0.0, --port, "8000"]
          env:
            - { name: POOLHOUSE_WORKERS, value: "1" }
            - { name: POOLHOUSE_MAX_INFLIGHT_BYTES, value: 1GiB }
            - { name: POOLHOUSE_MAX_BODY_BYTES, value: 256MiB }
            - { name: POOLHOUSE_BODY_TIMEOUT, value: "30" }
            - { name: POOLHOUSE_DRAIN_SECONDS, value: "10" }
          ports:
            - { name: http, containerPort: 8000 }
          resources: # memory is the bound of docs/reference/settings.md for the settings above
            requests: { cpu: "1", memory: 1536Mi }
            limits: { cpu: "2", memory: 1536Mi }
          startupProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 1
            failureThreshold: 60
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 10
            timeoutSeconds: 2
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 2
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: tmp, mountPath: /tmp }
      volumes:
        - name: tmp
          emptyDir: { sizeLimit: 16Mi }

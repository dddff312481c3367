apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: poolhouse
spec:
  selector:
    matchLabels: { app.kubernetes.io/name: poolhouse }
  endpoints:
    - { port: http, path: /metrics, interval: 30s }

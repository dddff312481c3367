apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: poolhouse
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app.kubernetes.io/name: poolhouse }

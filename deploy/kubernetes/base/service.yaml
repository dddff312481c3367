apiVersion: v1
kind: Service
metadata:
  name: poolhouse
spec:
  ports:
    - { name: http, port: 80, targetPort: http }

apiVersion: v1
kind: Service
metadata:
  name: g2audit
spec:
  ports:
    - {name: http, port: 8420, targetPort: http}

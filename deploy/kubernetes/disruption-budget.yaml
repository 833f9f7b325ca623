apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: g2audit
spec:
  maxUnavailable: 1
  # No worker is ready while Redis is down, and that should not stop a node from draining.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: g2audit}

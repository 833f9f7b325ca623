apiVersion: 1
providers:
  - name: g2audit
    type: file
    options:
      path: /etc/grafana/provisioning/dashboards

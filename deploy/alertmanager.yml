# Takes Prometheus's alerts and the service's own incidents.
route:
  receiver: operators
  group_by: [alertname, audit]
  group_wait: 10s

receivers:
  # It calls nobody until you add a way to reach them, such as:
  #   webhook_configs:
  #     - url: https://pager.example.com/hook
  - name: operators

inhibit_rules:
  - source_matchers: ['alertname="G2AuditDown"']
    target_matchers: ['alertname=~"G2AuditWorker.*"']

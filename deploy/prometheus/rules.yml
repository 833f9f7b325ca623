# What the service cannot report itself. docs/operators/operations.md says what to do for each.
# Every worker reports every audit's figures, so they are never added up.
groups:
  - name: g2audit
    rules:
      - alert: G2AuditDown
        expr: absent(up{job="g2audit"} == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No worker answers Prometheus.

      - alert: G2AuditWorkerDown
        expr: up{job="g2audit"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Worker {{ $labels.instance }} does not answer.

      - alert: G2AuditWorkerRestarting
        expr: changes(process_start_time_seconds{job="g2audit"}[30m]) >= 3
        labels: {severity: warning}
        annotations:
          summary: Worker {{ $labels.instance }} keeps restarting.

      - alert: G2AuditRedisDown
        expr: g2audit_redis_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Worker {{ $labels.instance }} cannot read Redis.

      - alert: G2AuditRedisNearlyFull
        expr: max(g2audit_redis_used_bytes / g2audit_redis_limit_bytes) > 0.8
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Redis is {{ $value | humanizePercentage }} full.

      - alert: G2AuditUnreadable
        expr: min by (audit) (g2audit_audit_readable) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Audit {{ $labels.audit }} cannot be read.

      # A Redis that loses its data also loses all that the service's own rules measure from.
      - alert: G2AuditBaselineLost
        expr: >-
          max by (audit) (g2audit_records{kind=~"shared|only_prior"}) == 0
          and max by (audit) (max_over_time(g2audit_records{kind=~"shared|only_prior"}[1d])) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Audit {{ $labels.audit }} has lost its baseline.

      # Lag is measured every second, by a worker that reaches Kafka and can write to Redis.
      - alert: G2AuditStreamStalled
        expr: max by (audit) (g2audit_status{status="stalled"}) == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The stream of audit {{ $labels.audit }} is stalled.

      - alert: G2AuditRulesNotWatched
        expr: max by (audit) (g2audit_rules_watched) == 0 and on (audit) g2audit_worker_info
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No worker checks the alert rules of audit {{ $labels.audit }}.

      - alert: G2AuditNoticesStuck
        expr: max by (audit, receiver) (g2audit_pending_notices) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Alerts of audit {{ $labels.audit }} do not reach {{ $labels.receiver }}.

      - alert: G2AuditNoticesDropped
        expr: max by (audit, receiver) (delta(g2audit_notices_total{outcome="dropped"}[1h])) > 0
        labels: {severity: warning}
        annotations:
          summary: Alerts of audit {{ $labels.audit }} to {{ $labels.receiver }} were dropped.

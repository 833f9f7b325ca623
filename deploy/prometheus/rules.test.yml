# promtool test rules deploy/prometheus/rules.test.yml
rule_files: [rules.yml]

tests:
  - name: two healthy workers, one restart, a long load and an audit that nobody serves
    interval: 1m
    input_series:
      - {series: 'up{job="g2audit", instance="a"}', values: 1x3 0 1x20}
      - {series: 'up{job="g2audit", instance="b"}', values: 1x25}
      - {series: 'process_start_time_seconds{job="g2audit", instance="a"}', values: 1x3 _ 300x20}
      - {series: 'g2audit_redis_up{instance="a"}', values: 1x25}
      - {series: 'g2audit_redis_used_bytes{instance="a", audit="crm"}', values: 45x25}
      - {series: 'g2audit_redis_used_bytes{instance="b", audit="crm"}', values: 45x25}
      - {series: 'g2audit_redis_limit_bytes{instance="a", audit="crm"}', values: 100x25}
      - {series: 'g2audit_redis_limit_bytes{instance="b", audit="crm"}', values: 100x25}
      - {series: 'g2audit_audit_readable{audit="crm"}', values: 1x25}
      - {series: 'g2audit_worker_info{audit="crm", source="kafka"}', values: 1x25}
      - {series: 'g2audit_status{audit="crm", status="loading"}', values: 0x9 1x15}
      - {series: 'g2audit_status{audit="crm", status="stalled"}', values: 0x3 1 0x20}
      - {series: 'g2audit_rules_watched{audit="crm"}', values: 1x25}
      - {series: 'g2audit_pending_notices{audit="crm", receiver="slack"}', values: 0 1 0x23}
      - {series: 'g2audit_notices_total{audit="crm", outcome="dropped"}', values: 3x9 2x15}
      - {series: 'g2audit_worker_info{audit="posted", source="http"}', values: 1x25}
      - {series: 'g2audit_status{audit="posted", status="loading"}', values: 0x25}
      - {series: 'g2audit_rules_watched{audit="idle"}', values: 0x25}
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing"}[25m])
        eval_time: 25m
        exp_samples: []

  - name: there is no target at all
    interval: 1m
    alert_rule_test:
      - alertname: G2AuditDown
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: No worker answers Prometheus.}

  - name: one worker goes down, and then the other
    interval: 1m
    input_series:
      - {series: 'up{job="g2audit", instance="a"}', values: 0x15}
      - {series: 'up{job="g2audit", instance="b"}', values: 1x9 0x5}
      - {series: 'process_start_time_seconds{job="g2audit", instance="b"}', values: 0+60x3}
    alert_rule_test:
      - {alertname: G2AuditDown, eval_time: 11m, exp_alerts: []}
      - alertname: G2AuditDown
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: No worker answers Prometheus.}
      - alertname: G2AuditWorkerDown
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, job: g2audit, instance: a}
            exp_annotations: {summary: Worker a does not answer.}
      - alertname: G2AuditWorkerRestarting
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: warning, job: g2audit, instance: b}
            exp_annotations: {summary: Worker b keeps restarting.}

  - name: Redis is cut off from one worker, and nearly full
    interval: 1m
    input_series:
      - {series: 'g2audit_redis_up{instance="a"}', values: 0x15}
      - {series: 'g2audit_redis_up{instance="b"}', values: 1x15}
      - {series: 'g2audit_redis_used_bytes{instance="b", audit="crm"}', values: 90x15}
      - {series: 'g2audit_redis_limit_bytes{instance="b", audit="crm"}', values: 100x15}
    alert_rule_test:
      - alertname: G2AuditRedisDown
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations: {summary: Worker a cannot read Redis.}
      - alertname: G2AuditRedisNearlyFull
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: Redis is 90% full.}

  - name: two workers report the same faults, and each alerts once
    interval: 1m
    input_series:
      - {series: 'g2audit_audit_readable{instance="a", audit="old"}', values: 0x10}
      - {series: 'g2audit_audit_readable{instance="b", audit="old"}', values: 0x10}
      - {series: 'g2audit_worker_info{instance="a", audit="crm", source="kafka"}', values: 1x10}
      - {series: 'g2audit_worker_info{instance="b", audit="crm", source="kafka"}', values: 1x10}
      - {series: 'g2audit_status{instance="a", audit="crm", status="stalled"}', values: 0 1x9}
      - {series: 'g2audit_status{instance="b", audit="crm", status="stalled"}', values: 0 1x9}
      - {series: 'g2audit_rules_watched{instance="a", audit="crm"}', values: 0x10}
      - {series: 'g2audit_rules_watched{instance="b", audit="crm"}', values: 0x10}
      - {series: 'g2audit_pending_notices{instance="a", audit="crm", receiver="slack"}', values: 1x10}
      - {series: 'g2audit_pending_notices{instance="b", audit="crm", receiver="slack"}', values: 1x10}
      - {series: 'g2audit_notices_total{audit="crm", receiver="slack", outcome="dropped"}', values: 0 1x9}
    alert_rule_test:
      - alertname: G2AuditUnreadable
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, audit: old}
            exp_annotations: {summary: Audit old cannot be read.}
      - alertname: G2AuditStreamStalled
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: critical, audit: crm}
            exp_annotations: {summary: The stream of audit crm is stalled.}
      - alertname: G2AuditRulesNotWatched
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, audit: crm}
            exp_annotations: {summary: No worker checks the alert rules of audit crm.}
      - alertname: G2AuditNoticesStuck
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, audit: crm, receiver: slack}
            exp_annotations: {summary: Alerts of audit crm do not reach slack.}
      - alertname: G2AuditNoticesDropped
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, audit: crm, receiver: slack}
            exp_annotations: {summary: Alerts of audit crm to slack were dropped.}

  - name: Redis loses a baseline, which is loaded again, beside an audit that never had one
    interval: 1m
    input_series:
      - {series: 'g2audit_records{instance="a", audit="crm", kind="shared"}', values: 9x4 stale}
      - {series: 'g2audit_records{instance="b", audit="crm", kind="shared"}', values: _x6 0x20}
      - {series: 'g2audit_records{instance="b", audit="crm", kind="only_prior"}', values: _x6 0x9 9x10}
      - {series: 'g2audit_records{instance="b", audit="crm", kind="only_newer"}', values: _x6 9x20}
      - {series: 'g2audit_records{instance="b", audit="new", kind="shared"}', values: 0x25}
    alert_rule_test:
      - alertname: G2AuditBaselineLost
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: critical, audit: crm}
            exp_annotations: {summary: Audit crm has lost its baseline.}
      - {alertname: G2AuditBaselineLost, eval_time: 17m, exp_alerts: []}

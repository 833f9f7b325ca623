global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [rules.yml]

alerting:
  alertmanagers:
    - static_configs:
        - targets: [alertmanager:9093]

scrape_configs:
  # The rules and the dashboard know the workers by this job's name.
  - job_name: g2audit
    authorization:
      credentials_file: /run/secrets/read_token
    static_configs:
      - targets: [g2audit:8420]

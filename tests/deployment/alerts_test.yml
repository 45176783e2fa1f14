rule_files: [../../docker/prometheus/alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'asr_worker_up{model="m"}', values: "1 0 0 1 0x10"}
      - {series: 'asr_requests_total{instance="a", outcome="ok"}', values: "0+90x30"}
      - {series: 'asr_requests_total{instance="a", outcome="failed"}', values: "0+10x30"}
    alert_rule_test:
      - {alertname: AsrServerDown, eval_time: 6m, exp_alerts: []}  # one restart wakes nobody
      - alertname: AsrServerDown
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical, model: m}
            exp_annotations: {summary: "The server or a model is down. Its log has the cause."}
      - alertname: AsrRequestsFailing
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations: {summary: "Over 2% of requests fail through a fault of the server."}

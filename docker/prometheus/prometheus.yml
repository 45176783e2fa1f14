global:
  scrape_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: asr-server
    static_configs:
      - targets: ["server:8000"]

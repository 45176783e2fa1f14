global:
  scrape_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: asr-server
    static_configs:
      - targets: ["server:8000"]
    # The alert rules need no key. To also collect the use by each key, on a server that has keys,
    # put one of those in the file `key` beside this one, and uncomment:
    # authorization:
    #   credentials_file: key

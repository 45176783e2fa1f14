groups:
  - name: asr-server
    rules:
      - alert: AsrServerDown
        expr: up{job="asr-server"} == 0 or asr_worker_up == 0
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "The server or a model is down. Its log has the cause."}
      - alert: AsrWorkerRestarting
        expr: increase(asr_worker_restarts_total[30m]) > 2.5
        labels: {severity: warning}
        annotations: {summary: "A model keeps dying. Check the memory limit."}
      - alert: AsrRequestsFailing
        expr: >-
          sum by (instance) (rate(asr_requests_total{outcome="failed"}[10m]))
          / sum by (instance) (rate(asr_requests_total[10m])) > 0.02
        for: 10m
        labels: {severity: critical}
        annotations: {summary: "Over 2% of requests fail through a fault of the server."}
      - alert: AsrOverloaded
        expr: sum by (instance) (rate(asr_requests_total{outcome="overloaded"}[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "Requests are being turned away. Add a replica."}
      - alert: AsrTextSuspect
        expr: >-
          sum by (instance, model) (rate(asr_finish_reasons_total{reason!="stop"}[30m]))
          / sum by (instance, model) (rate(asr_finish_reasons_total[30m])) > 0.1
        for: 30m
        labels: {severity: warning}
        annotations: {summary: "Over 10% of decodings loop or run out. Check the model and audio."}
      - alert: AsrJobsWaiting
        expr: asr_jobs_oldest_queued_seconds > 6 * 3600
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "A job has been queued for six hours. Add a replica."}

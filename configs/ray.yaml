# make setup EXTRAS=ray && .venv/bin/serve run configs/ray.yaml
http_options:
  host: 127.0.0.1  # set api_keys before you change this
  port: 8000

applications:
  - name: asr-server
    import_path: asr_server.cluster:build
    args:  # any setting, or `config: FILE`
      model: openai/whisper-small  # on GPUs, leave it out, and one is chosen to fit
    deployments:
      - name: asr
        ray_actor_options:
          num_cpus: 2  # the model's threads. For one replica a GPU, add `num_gpus: 1`.
        max_ongoing_requests: 32  # on a GPU, 256
        max_queued_requests: 256  # past this, 503
        graceful_shutdown_timeout_s: 3600  # scaling down must not cut off a long recording
        autoscaling_config:
          min_replicas: 1
          max_replicas: 8
          target_ongoing_requests: 8  # running and queued, for each replica. On a GPU, 64.
          upscale_delay_s: 15
          downscale_delay_s: 600

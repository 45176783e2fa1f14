# docker compose up                       serve on a CPU
# docker compose run --rm batch           transcribe a folder
# docker compose --profile monitoring up  add Prometheus
name: asr-server

x-common: &common
  image: asr-server:cpu
  build:
    context: ..
    dockerfile: docker/Dockerfile
  init: true
  shm_size: 2gb
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  # 0 is no limit. Threads and the cache follow these.
  cpus: ${ASR_CPUS:-0}
  mem_limit: ${ASR_MEMORY:-0}
  environment:
    ASR_CONFIG: /etc/asr-server/cpu.toml
    ASR_MODEL: ${ASR_MODEL:-}
    ASR_SPEAKER_MODEL: ${ASR_SPEAKER_MODEL:-}
    ASR_API_KEYS: ${ASR_API_KEYS:-}
    ASR_API_KEY: ${ASR_API_KEY:-}
    ASR_KEYLESS_ASR_NETWORKS: ${ASR_KEYLESS_ASR_NETWORKS:-}
    ASR_ALLOWED_HOSTS: ${ASR_ALLOWED_HOSTS:-}
    ASR_TRUSTED_PROXIES: ${ASR_TRUSTED_PROXIES:-}
    ASR_CORS_ORIGINS: ${ASR_CORS_ORIGINS:-}
    ASR_IDLE_UNLOAD_SECONDS: ${ASR_IDLE_UNLOAD_SECONDS:-}
    ASR_DATABASE_URL: ${ASR_DATABASE_URL:-}
    ASR_JOB_RETENTION_HOURS: ${ASR_JOB_RETENTION_HOURS:-}
    ASR_WEBHOOK_HOSTS: ${ASR_WEBHOOK_HOSTS:-}
    ASR_WEBHOOK_SECRET: ${ASR_WEBHOOK_SECRET:-}
    MODELSCOPE_DOMAIN: ${MODELSCOPE_DOMAIN:-}
    HF_TOKEN: ${HF_TOKEN:-}

services:
  server:
    <<: *common
    restart: unless-stopped
    stop_grace_period: 45s  # more than shutdown_seconds
    ports:
      - ${ASR_BIND:-127.0.0.1}:${ASR_PORT:-8000}:8000
    volumes:
      - models:/models
      - data:/data
      - ../configs:/etc/asr-server:ro
    logging:
      driver: local  # rotates

  batch:
    <<: *common
    profiles: [batch]
    user: ${ASR_UID:-1000}:0
    working_dir: /recordings
    command: [transcribe, ., --output-dir, transcripts, --format, "txt,srt,json"]
    healthcheck:
      disable: true
    volumes:
      - models:/models
      - ../configs:/etc/asr-server:ro
      - ${ASR_RECORDINGS:-./recordings}:/recordings

  prometheus:
    image: prom/prometheus:v3.5.0
    profiles: [monitoring]
    restart: unless-stopped
    ports:
      - 127.0.0.1:9090:9090
    volumes:
      - ./prometheus:/etc/prometheus:ro
      - metrics:/prometheus

volumes:
  models:
  data:
  metrics:

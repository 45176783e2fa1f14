# docker compose -f compose.yaml -f compose.gpu.yaml up
# Needs the NVIDIA Container Toolkit.
x-gpu: &gpu
  image: asr-server:cuda
  build:
    args:
      TARGET: cuda
  environment:
    ASR_CONFIG: /etc/asr-server/gpu.toml
  deploy:
    resources:
      reservations:
        devices:
          - driver: nvidia
            count: all  # the gpus setting chooses among them
            capabilities: [gpu]

services:
  server: *gpu
  batch: *gpu

# docker compose -f compose.yaml -f compose.light.yaml up
# Granite and Parakeet, with no Whisper, torch or vLLM. It also builds on ARM.
x-light: &light
  image: asr-server:light
  build:
    args:
      TARGET: light

services:
  server: *light
  batch: *light

# docker compose -f compose.yaml -f compose.wyoming.yaml up  also serve Home Assistant
services:
  server:
    environment:
      ASR_WYOMING_PORT: 10300
    ports:
      - ${ASR_WYOMING_BIND:-127.0.0.1}:10300:10300

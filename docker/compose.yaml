name: evermask

x-evermask: &evermask
  build: {context: .., dockerfile: docker/Dockerfile, target: cpu}
  restart: unless-stopped
  stop_grace_period: 130s
  depends_on: [redis]
  volumes: [home:/data]

services:
  front:
    <<: *evermask
    command: [serve]
    environment:
      EVERMASK_REDIS: redis://redis:6379
      EVERMASK_ADMIN_KEY: ${EVERMASK_ADMIN_KEY:?Set it to the output of openssl rand -hex 24}
      EVERMASK_USE_KEY: ${EVERMASK_USE_KEY:-}
    ports: ["127.0.0.1:8000:8000"]
  worker:
    <<: *evermask
    command: [worker]
    environment:
      EVERMASK_REDIS: redis://redis:6379
    deploy: {replicas: 2}
  redis:
    image: redis:7-alpine
    command: [redis-server, --save, ""]
    user: redis
    restart: unless-stopped

volumes:
  home:

# cp .env.example .env, fill it in, then: docker compose up --build
name: toolwharf

x-portal: &portal
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  env_file: .env
  environment:
    PORTAL_SECRET_KEY: ${PORTAL_SECRET_KEY:?Set it in .env}
    DATABASE_URL: postgresql://toolwharf:${POSTGRES_PASSWORD:?Set it in .env}@postgres/toolwharf
    REDIS_URL: redis://:${REDIS_PASSWORD:?Set it in .env}@redis/0
    # Only nginx is published, so whatever reaches a replica from these networks is a proxy.
    PORTAL_TRUSTED_PROXIES: 10.0.0.0/8,172.16.0.0/12,192.168.0.0/16
  volumes:
    # The embedding model, and what npx and uvx have fetched.
    - home:/home/toolwharf
  depends_on:
    postgres: {condition: service_healthy}
    redis: {condition: service_healthy}
  stop_grace_period: 30s
  restart: unless-stopped

services:
  web:
    <<: *portal
    command: [serve, --host, 0.0.0.0]
    deploy:
      replicas: 2
    healthcheck:
      test: [CMD, python, -c, "from http.client import HTTPConnection as C; c = C('127.0.0.1:8080'); c.request('GET', '/ready'); assert c.getresponse().status == 200"]
      interval: 10s
      start_period: 120s

  worker:
    <<: *portal
    command: [worker, --beat]

  postgres:
    image: pgvector/pgvector:pg18
    command: [postgres, -c, max_connections=300]
    environment:
      POSTGRES_USER: toolwharf
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Set it in .env}
    volumes:
      - database:/var/lib/postgresql
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, toolwharf]
      interval: 2s
      retries: 30
    restart: unless-stopped

  redis:
    image: redis:8
    # It holds nothing that must last.
    command: [redis-server, --save, "", --requirepass, "${REDIS_PASSWORD:?Set it in .env}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?Set it in .env}
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 2s
      retries: 30
    restart: unless-stopped

  nginx:
    image: nginx:1.28
    ports:
      - ${PUBLISHED_AT:-127.0.0.1:8080}:8080
    volumes:
      - ./nginx-main.conf:/etc/nginx/nginx.conf:ro
      - ./nginx.conf:/etc/nginx/conf.d/default.conf:ro
    depends_on:
      web: {condition: service_healthy}
    restart: unless-stopped

volumes:
  database:
  home:

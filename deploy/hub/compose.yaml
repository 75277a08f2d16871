# The hub: a broker for the stations, PostgreSQL, workers and the page. Run ./set-up.sh first; see docs/hub-deploy.md.
name: riverlens-hub

x-service: &service
  restart: unless-stopped
  security_opt: [no-new-privileges:true]
  logging: {driver: local}

x-hub: &hub
  <<: *service
  build:
    context: ../..
    dockerfile: deploy/Dockerfile.cpu
    args: {EXTRAS: hub}
  command: [hub, /etc/riverlens/hub.toml]
  volumes: [./hub.toml:/etc/riverlens/hub.toml:ro]
  cap_drop: [ALL]
  depends_on:
    broker: {condition: service_started}
    database: {condition: service_healthy}

x-secrets: &secrets
  RIVERLENS_DATABASE__PASSWORD: ${DATABASE_PASSWORD:?run ./set-up.sh}
  RIVERLENS_MQTT__PASSWORD: ${BROKER_PASSWORD:?run ./set-up.sh}

services:
  broker:
    <<: *service
    image: eclipse-mosquitto:2.0.22
    user: "1883:1883"
    read_only: true
    cap_drop: [ALL]
    ports: ["${BROKER_PORT:-8883}:8883"]
    networks: [inner, outer]
    volumes:
      - ./mosquitto:/mosquitto/config:ro
      - ./private/broker:/mosquitto/private:ro
      - broker:/mosquitto/data

  database:
    <<: *service
    image: pgvector/pgvector:0.8.6-pg18
    command: [postgres, -c, shared_buffers=1GB, -c, random_page_cost=1.1]
    shm_size: 512mb
    stop_grace_period: 1m
    environment:
      POSTGRES_USER: riverlens
      POSTGRES_PASSWORD: ${DATABASE_PASSWORD:?run ./set-up.sh}
    networks: [inner]
    volumes: [database:/var/lib/postgresql]
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=riverlens]
      interval: 5s
      start_period: 2m

  worker:
    <<: *hub
    deploy:
      replicas: ${WORKERS:-1}
    environment:
      <<: *secrets
      RIVERLENS_WEB__LISTEN: "off"
    networks: [inner]

  # It is a worker too.
  page:
    <<: *hub
    environment:
      <<: *secrets
      RIVERLENS_WEB__LISTEN: 0.0.0.0:8090
      RIVERLENS_WEB__PASSWORD: ${PAGE_PASSWORD:?run ./set-up.sh}
    ports: ["${PAGE_ADDRESS:-127.0.0.1:8090}:8090"]
    networks: [inner, outer]

networks:
  inner: {internal: true}
  outer:

volumes:
  broker:
  database:

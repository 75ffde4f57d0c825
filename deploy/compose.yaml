# Two replicas on one Postgres store, with NATS for the mesh. See docs/deployment.md.
name: neuro-net

x-replica: &replica
  build: ..
  restart: unless-stopped
  init: true
  # More than 5 seconds above the server's own grace of 30.
  stop_grace_period: 40s
  environment:
    NEURO_NET_AUTH: keys
    NEURO_NET_SECRET_KEY: ${NEURO_NET_SECRET_KEY:?set it to the output of openssl rand -hex 32}
    NEURO_NET_STORE: postgresql://neuro_net@postgres/neuro_net
    PGPASSWORD: ${POSTGRES_PASSWORD:?set it to a password of your choice}
    NEURO_NET_NATS: nats://${NATS_TOKEN:?set it to a token of your choice}@nats:4222
    OPENAI_API_KEY:
  volumes:
    - ${PROJECT:?set it to the absolute path of the folder that holds your registries}:/project:ro
  depends_on:
    postgres: { condition: service_healthy }
    nats: { condition: service_started }

services:
  one:
    <<: *replica
    ports: ["127.0.0.1:30011:30011", "127.0.0.1:8080:8080"]

  two:
    <<: *replica
    ports: ["127.0.0.1:30012:30011", "127.0.0.1:8081:8080"]

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
    configs:
      - { source: role, target: /docker-entrypoint-initdb.d/role.sql }
    volumes:
      - store:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, which stays closed until the first start has made the role.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=postgres]
      interval: 2s
      retries: 30

  nats:
    image: nats:2
    command: [--auth, "${NATS_TOKEN}"]
    restart: unless-stopped

configs:
  # An ordinary role, since a superuser would skip row-level security.
  role:
    content: |
      \getenv password POSTGRES_PASSWORD
      CREATE ROLE neuro_net LOGIN PASSWORD :'password';
      CREATE DATABASE neuro_net OWNER neuro_net;

volumes:
  store:

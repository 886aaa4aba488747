# docker compose up -d
# docker compose exec loamlight cat /secrets/loamlight_api_key
name: loamlight

services:
  # Generates the API key and the database password on the first run. Later runs leave them unchanged.
  secrets:
    build: { context: ., target: cpu }
    command: [secrets, /secrets]
    healthcheck: { disable: true }
    network_mode: none
    volumes: ["secrets:/secrets"]

  postgres:
    image: postgres:17
    restart: unless-stopped
    depends_on:
      secrets: { condition: service_completed_successfully }
    environment:
      POSTGRES_USER: loamlight
      POSTGRES_PASSWORD_FILE: /secrets/postgres_password
    volumes: ["database:/var/lib/postgresql/data", "secrets:/secrets:ro"]
    healthcheck:
      # Check over TCP, because the temporary server that initialises a new volume listens only on its Unix socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, loamlight]
      interval: 2s
      retries: 30

  loamlight:
    build: { context: ., target: cpu }
    restart: unless-stopped
    depends_on:
      postgres: { condition: service_healthy }
    environment:
      LOAMLIGHT_SECRETS_DIR: /secrets
    ports: ["127.0.0.1:8000:8000"]
    volumes: ["secrets:/secrets:ro"]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    stop_grace_period: 2m

volumes:
  database:
  secrets:

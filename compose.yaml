# Sandboard on PostgreSQL, with sandboxes on this machine's Docker engine.
# docs/operations.md says how to start it. Put deploy/host/nginx.conf in front, as it stands.
services:
  dashboard:
    build: .
    restart: unless-stopped
    ports: ["127.0.0.1:8080:8080", "127.0.0.1:8081:8081"]
    environment:
      SANDBOARD_CONFIG: /etc/sandboard.yaml
      SANDBOARD_DATABASE: postgres://sandboard@postgres/sandboard?sslmode=disable
      SANDBOARD_PUBLIC_URL: ${SANDBOARD_PUBLIC_URL:-http://localhost:8080}
      SANDBOARD_PREVIEW_DOMAIN: ${SANDBOARD_PREVIEW_DOMAIN:-}
      SANDBOARD_E2B_DOMAIN: ${SANDBOARD_E2B_DOMAIN:-}
      SANDBOARD_E2B_LISTEN: 0.0.0.0:8081
      SANDBOARD_ADMIN_TOKEN: ${SANDBOARD_ADMIN_TOKEN:-}
      PGPASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD}
    group_add: ["${DOCKER_GID:?set DOCKER_GID to the group id of /var/run/docker.sock}"]
    volumes:
      - data:/data
      - ./deploy/sandboard.yaml:/etc/sandboard.yaml:ro
      - /var/run/docker.sock:/var/run/docker.sock
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    stop_grace_period: 30s
    depends_on:
      postgres: {condition: service_healthy}

  postgres:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: sandboard
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, sandboard]
      interval: 2s
      retries: 30

volumes:
  data:
  postgres:

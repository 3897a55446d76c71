# One server and its Postgres, reachable from this machine only. docs/deploying.md says how to make
# the three variables that it needs.
name: hooklane

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: hooklane
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?make one with openssl rand -hex 24}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, since the image's set-up runs a temporary server on the Unix socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=hooklane]
      interval: 2s
      retries: 30

  hooklane:
    build: ..
    restart: unless-stopped
    depends_on:
      postgres:
        condition: service_healthy
    environment:
      HOOKLANE_DATABASE_URL: postgres://hooklane:${POSTGRES_PASSWORD:?}@postgres/hooklane
      HOOKLANE_ENCRYPTION_KEY: ${HOOKLANE_ENCRYPTION_KEY:?make one with openssl rand -base64 32}
      HOOKLANE_ADMIN_TOKEN: ${HOOKLANE_ADMIN_TOKEN:?make one with openssl rand -base64 32}
      # The portal, and the API for owners' tokens. Only this port is for customers.
      HOOKLANE_PUBLIC_LISTEN: 0.0.0.0:7443
      HOOKLANE_PUBLIC_URL: ${HOOKLANE_PUBLIC_URL:-http://127.0.0.1:7443}
      # Add TLS before publishing a port beyond loopback.
      HOOKLANE_PLAINTEXT: "true"
    ports:
      - 127.0.0.1:7420:7420
      - 127.0.0.1:7443:7443
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    # Requests in flight are finished first, and an endpoint's timeout can be 2 minutes.
    stop_grace_period: 150s
    healthcheck:
      test: [CMD, curl, --fail, --silent, "http://127.0.0.1:7420/readyz"]
      interval: 5s

volumes:
  postgres:

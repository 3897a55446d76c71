# Both programs, without Postgres: the server needs HOOKLANE_DATABASE_URL. See docs/deploying.md.

FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/src/target \
    cargo install --locked --path . --root /out

FROM debian:bookworm-slim
# The authorities are for receivers' certificates, and curl is for health checks.
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates curl \
    && rm -rf /var/lib/apt/lists/*
COPY --from=build /out/bin/ /usr/local/bin/
USER 65532:65532
# The server refuses this address until it is given TLS or HOOKLANE_PLAINTEXT.
ENV HOOKLANE_LISTEN=0.0.0.0:7420
# The second is for HOOKLANE_PUBLIC_LISTEN=0.0.0.0:7443.
EXPOSE 7420 7443
ENTRYPOINT ["hooklane-server"]

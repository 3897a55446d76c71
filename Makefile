# Each target works alone on a machine with Rust, and installs Postgres if it is missing.
# ARGS goes to the program that a target runs: `make demo ARGS="--fail-first 100"`.

WITH_POSTGRES = bin=$$(scripts/postgres-bin) && HOOKLANE_POSTGRES_BIN=$$bin

.PHONY: build run demo test lint faults bench bench-scale bench-interfaces clients test-clients test-portal test-recipes api-reference screenshot portal-picture dist

build:
	cargo build --locked

run: build
	scripts/postgres-bin >/dev/null
	cargo run --locked --quiet --bin hooklane-server -- --dev $(ARGS)

demo: build
	scripts/with-server hooklane demo $(ARGS)

# Most tests wait more than they compute, so more of them run at once than there are cores.
test:
	$(WITH_POSTGRES) RUST_TEST_THREADS=$${RUST_TEST_THREADS:-6} cargo test --locked $(ARGS)

lint:
	cargo fmt --check
	cargo clippy --locked --all-targets -- -D warnings
	for features in '' client send axum; do \
		cargo clippy --locked --lib --no-default-features --features "$$features" -- -D warnings || exit; \
	done
	npx --yes @bufbuild/buf@1 lint

faults:
	$(WITH_POSTGRES) cargo bench --locked --bench hooklane -- faults $(ARGS)

bench:
	$(WITH_POSTGRES) cargo bench --locked --bench hooklane -- speed $(ARGS)

bench-scale:
	$(WITH_POSTGRES) cargo bench --locked --bench hooklane -- scale $(ARGS)

bench-interfaces:
	cargo build --release --locked
	benches/interfaces/run $(ARGS)

clients:
	clients/generate

test-clients: build
	clients/test

test-portal: build
	tests/portal/run $(ARGS)

test-recipes: build
	tests/recipes/run

api-reference:
	scripts/api-reference

screenshot: build
	scripts/with-server cargo run --locked --example screenshot

portal-picture: build
	tests/portal/prepare
	node tests/portal/picture.js $(ARGS)

dist:
	scripts/dist

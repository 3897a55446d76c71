//! Validated types and pure rules. Nothing here does I/O or reads a clock.

pub mod address;
pub mod attempt;
pub mod credentials;
pub mod endpoint;
pub mod event;
pub mod frontier;
pub mod headers;
pub mod invalid;
pub mod lane;
pub mod pattern;
pub mod retry;
pub mod shards;
pub mod slots;
pub mod sprint;
pub mod target;
pub mod token;

/// Settings for property tests: the same cases on every run.
#[cfg(test)]
pub fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

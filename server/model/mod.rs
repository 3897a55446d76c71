//! Validated types and pure rules. Nothing here does I/O or reads a clock.

pub mod address;
pub mod attempt;
pub mod audit;
pub mod batch;
pub mod behind;
pub mod catalogue;
pub mod credentials;
pub mod endpoint;
pub mod event;
pub mod headers;
pub mod ids;
pub mod invalid;
pub mod layout;
pub mod pattern;
pub mod retry;
pub mod search;
pub mod secrets;
pub mod settings;
pub mod shards;
pub mod span;
pub mod token;
pub mod url;

/// Settings for property tests: the same cases on every run.
#[cfg(test)]
pub fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

//! The named retry policies.

use std::{str::FromStr, time::Duration};

use crate::v1::{ExhaustedAction, RetryPolicy};

/// A named retry policy. It converts into a [`RetryPolicy`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Preset {
    /// 2 s, doubling, at most 1 h, for three days. Then the endpoint is disabled.
    Standard,
    /// 2, 4, 8, 16 and 32 s. Then the endpoint is disabled.
    Quick,
    /// From 30 s to 48 h. Then the delivery is marked failed. 20 failures in a row disable.
    Patient,
}

/// A name that is no preset's.
#[derive(Debug, thiserror::Error)]
#[error("the retry presets are standard, quick and patient")]
pub struct UnknownPreset;

impl Preset {
    const ALL: [Self; 3] = [Self::Standard, Self::Quick, Self::Patient];

    /// The preset that a policy equals, if any.
    pub fn of(policy: &RetryPolicy) -> Option<Self> {
        Self::ALL.into_iter().find(|preset| RetryPolicy::from(*preset) == *policy)
    }

    /// The name that it parses from.
    pub fn name(self) -> &'static str {
        match self {
            Self::Standard => "standard",
            Self::Quick => "quick",
            Self::Patient => "patient",
        }
    }

    /// The wait after each failure. The last one repeats.
    pub fn delays(self) -> Vec<Duration> {
        let seconds: &[u64] = match self {
            Self::Standard => &[2, 4, 8, 16, 32, 64, 128, 256, 512, 1024, 2048, 3600],
            Self::Quick => &[2, 4, 8, 16, 32],
            Self::Patient => &[30, 120, 600, 3600, 6 * 3600, 24 * 3600, 48 * 3600],
        };
        seconds.iter().copied().map(Duration::from_secs).collect()
    }

    /// Tries per delivery, the first included.
    pub fn max_attempts(self) -> u32 {
        match self {
            // Eleven doubling waits take 68 minutes, and 71 hourly ones fill three days.
            Self::Standard => 1 + 11 + 71,
            Self::Quick => 6,
            Self::Patient => 8,
        }
    }

    /// Whether the lane goes on after a delivery has run out of retries.
    pub fn continues(self) -> bool {
        self == Self::Patient
    }

    /// The failures in a row that disable the endpoint, or 0.
    pub fn disable_after_failures(self) -> u32 {
        if self == Self::Patient { 20 } else { 0 }
    }
}

impl FromStr for Preset {
    type Err = UnknownPreset;

    fn from_str(name: &str) -> Result<Self, UnknownPreset> {
        Self::ALL.into_iter().find(|preset| preset.name() == name).ok_or(UnknownPreset)
    }
}

impl From<Preset> for RetryPolicy {
    fn from(preset: Preset) -> Self {
        use ExhaustedAction::{Continue, Disable};
        Self {
            delays: preset.delays().into_iter().filter_map(|delay| delay.try_into().ok()).collect(),
            max_attempts: preset.max_attempts().cast_signed(),
            on_exhausted: if preset.continues() { Continue } else { Disable }.into(),
            disable_after_failures: preset.disable_after_failures().cast_signed(),
            stop_on_client_error: false,
        }
    }
}

//! Times the real console, as an operator would see it.

use std::time::{Duration, Instant};

use crate::{machine::peak_megabytes, support::Console};

pub struct Timed {
    pub opens_ms: f64,
    /// The slowest of 100.
    pub key_ms: f64,
    pub megabytes: f64,
}

/// It blocks, so that a busy driver is not taken for a slow console.
pub fn time(url: &str) -> Timed {
    let began = Instant::now();
    let mut console = Console::open(url);
    let opens_ms = until_shown(&console, began, &["1/200+", "HTTP 200"]);
    let press = |row| {
        std::thread::sleep(Duration::from_millis(30));
        let began = Instant::now();
        console.send("j");
        until_shown(&console, began, &[&format!(" {row}/200+")])
    };
    let key_ms = (2..102).map(press).fold(0.0, f64::max);
    Timed { opens_ms, key_ms, megabytes: peak_megabytes(console.pid()) }
}

fn until_shown(console: &Console, began: Instant, words: &[&str]) -> f64 {
    while !words.iter().all(|it| console.screen().contains(it)) {
        assert!(began.elapsed() < Duration::from_secs(10), "the console does not show {words:?}");
        std::thread::sleep(Duration::from_millis(1));
    }
    began.elapsed().as_secs_f64() * 1e3
}

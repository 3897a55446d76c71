//! An endpoint's last day, as a bar for each hour.

use askama::{Template, filters::HtmlSafe};
use chrono::{DateTime, Utc};
use hooklane::v1;

use super::words;

const HOURS: i64 = 24;
const HEIGHT: f64 = 100.0;
/// So that one failure among thousands of successes still shows.
const LEAST_HEIGHT: f64 = 5.0;

#[derive(Template)]
#[template(path = "chart.html")]
pub struct Chart {
    bars: Vec<Bar>,
    pub delivered: i64,
    pub failed: i64,
}

#[derive(Debug, PartialEq)]
struct Bar {
    title: String,
    /// The heights of its two parts.
    delivered: f64,
    failed: f64,
}

impl HtmlSafe for Chart {}

impl Chart {
    pub fn new(hours: &[v1::HourStats], now: DateTime<Utc>) -> Self {
        let counts = |ago: i64| {
            let start = (now.timestamp() / 3_600 - ago) * 3_600;
            let hour = hours.iter().find(|it| it.start_time.is_some_and(|it| it.seconds == start));
            hour.map_or((ago, 0, 0), |it| (ago, it.success_count, it.failure_count))
        };
        let day: Vec<(i64, i64, i64)> = (0..HOURS).rev().map(counts).collect();
        let highest =
            day.iter().map(|(_, delivered, failed)| delivered + failed).max().unwrap_or(0);
        let height = |count: i64| match count {
            0 => 0.0,
            _ => {
                ((HEIGHT - LEAST_HEIGHT) * count as f64 / highest as f64).max(LEAST_HEIGHT).round()
            }
        };
        let bar = |(ago, delivered, failed): &(i64, i64, i64)| {
            let hour = if *ago == 0 { "This hour".into() } else { format!("{ago} h ago") };
            let [good, bad] = [delivered, failed].map(words::count);
            let title = format!("{hour}: {good} delivered, {bad} failed");
            Bar { title, delivered: height(*delivered), failed: height(*failed) }
        };
        Self {
            bars: day.iter().map(bar).collect(),
            delivered: day.iter().map(|it| it.1).sum(),
            failed: day.iter().map(|it| it.2).sum(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_chart_has_the_last_24_hours_and_shows_a_lone_failure() {
        let hour = |number: i64, success_count, failure_count| v1::HourStats {
            start_time: Some(v1::Timestamp { seconds: number * 3_600, nanos: 0 }),
            success_count,
            failure_count,
            ..Default::default()
        };
        let now = DateTime::from_timestamp(100 * 3_600 + 59, 0).unwrap();
        let chart = Chart::new(&[hour(76, 9, 9), hour(77, 2_000, 0), hour(100, 3_999, 1)], now);
        assert_eq!((chart.bars.len(), chart.delivered, chart.failed), (24, 5_999, 1));
        let title = "This hour: 3,999 delivered, 1 failed".into();
        assert_eq!(chart.bars[23], Bar { title, delivered: 95.0, failed: 5.0 });
        assert_eq!(chart.bars[0].delivered, 48.0);
    }
}

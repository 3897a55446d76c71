//! Text, numbers and times as they are shown to a person.

use std::{
    fmt::Write,
    time::{Duration, SystemTime},
};

use chrono::{DateTime, Utc};
use hooklane::v1;

/// Whether a terminal might act on a character, or reorder the text around it.
fn is_active(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{2028}' | '\u{2029}')
}

fn escaping(text: &str, escape: impl Fn(&mut String, char) -> std::fmt::Result) -> String {
    let (mut shown, mut from) = (String::with_capacity(text.len()), 0);
    for (at, character) in text.char_indices().filter(|(_, it)| is_active(*it)) {
        shown.push_str(&text[from..at]);
        let _ = escape(&mut shown, character);
        from = at + character.len_utf8();
    }
    shown + &text[from..]
}

/// Anyone's text as one line that a terminal only displays.
pub fn safe(text: &str) -> String {
    escaping(text, |shown, character| write!(shown, "{}", character.escape_default()))
}

/// The same for compact JSON, which stays the same JSON.
pub fn safe_json(json: &str) -> String {
    escaping(json, |shown, character| match character {
        '\n' | '\r' | '\t' => shown.write_char(' '),
        _ => write!(shown, "\\u{:04x}", u32::from(character)),
    })
}

/// `1,234,567`.
pub fn count(number: i64) -> String {
    indicatif::HumanCount(number.unsigned_abs()).to_string()
}

/// `1 event`, `2 events`.
pub fn counted(number: i64, one: &str, many: &str) -> String {
    format!("{} {}", count(number), if number == 1 { one } else { many })
}

/// To about two digits: `3.2ms`, `45s`, `3m05s`, `2d04h`.
pub fn span(span: Duration) -> String {
    let (seconds, millis) = (span.as_secs(), span.as_secs_f64() * 1e3);
    match seconds {
        0 if millis < 9.95 => format!("{millis:.1}ms"),
        0 => format!("{millis:.0}ms"),
        1..10 if span.subsec_millis() >= 50 => format!("{:.1}s", span.as_secs_f64()),
        1..60 => format!("{seconds}s"),
        60..3_600 => format!("{}m{:02}s", seconds / 60, seconds % 60),
        3_600..86_400 => format!("{}h{:02}m", seconds / 3_600, seconds / 60 % 60),
        _ => format!("{}d{:02}h", seconds / 86_400, seconds / 3_600 % 24),
    }
}

pub fn duration(duration: Option<v1::Duration>) -> String {
    duration.and_then(|duration| duration.try_into().ok()).map_or("-".into(), span)
}

pub fn moment(time: Option<v1::Timestamp>) -> Option<SystemTime> {
    time?.try_into().ok()
}

/// In whole seconds, or `-` if either end is missing.
pub fn between(from: Option<SystemTime>, to: Option<SystemTime>) -> String {
    match from
        .zip(to)
        .map(|(from, to)| to.duration_since(from).unwrap_or_default().as_secs_f64().round() as u64)
    {
        None => "-".into(),
        Some(0) => "0s".into(),
        Some(seconds) => span(Duration::from_secs(seconds)),
    }
}

fn formatted(time: Option<v1::Timestamp>, format: &str) -> String {
    moment(time).map_or("-".into(), |time| DateTime::<Utc>::from(time).format(format).to_string())
}

pub fn date(time: Option<v1::Timestamp>) -> String {
    formatted(time, "%Y-%m-%dT%H:%M:%SZ")
}

/// The time of day in UTC, or the date if that was more than a day before `now`.
pub fn clock(time: Option<v1::Timestamp>, now: SystemTime) -> String {
    let old = moment(time)
        .and_then(|time| now.duration_since(time).ok())
        .is_some_and(|age| age.as_secs() > 86_400);
    formatted(time, if old { "%b %d" } else { "%H:%M:%S" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_are_shown_and_not_acted_on() {
        assert_eq!(safe("a\x1b[2J\u{9b}\n\u{202e}é🙂"), r"a\u{1b}[2J\u{9b}\n\u{202e}é🙂");
        let json = safe_json("{\"a\":\n\"\u{9b}\u{7f}\"}");
        assert_eq!(json, r#"{"a": "\u009b\u007f"}"#);
    }

    #[test]
    fn spans_are_short() {
        let shown = [3_200, 45_000, 2_000_000, 2_500_000, 185_000_000, 187_200_000_000];
        assert_eq!(
            shown.map(|it| span(Duration::from_micros(it))),
            ["3.2ms", "45ms", "2s", "2.5s", "3m05s", "2d04h"]
        );
    }
}

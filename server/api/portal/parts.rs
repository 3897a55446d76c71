//! Small pieces of HTML that several screens have.

use std::io::Cursor;

use askama::{Template, filters::HtmlSafe};
use hooklane::v1;

use super::words;

/// More text than this makes a browser slow.
const SHOWN_BYTES: usize = 1 << 20;

#[derive(Clone, Copy, PartialEq)]
pub enum Mood {
    Good,
    Neutral,
    Wary,
    Bad,
}

#[derive(Template)]
#[template(ext = "html", source = r#"<span class="badge {{ mood.class() }}">{{ text }}</span>"#)]
pub struct Badge {
    pub mood: Mood,
    pub text: String,
}

/// The script writes it in the viewer's zone.
#[derive(Template)]
#[template(ext = "html", source = r#"<time datetime="{{ iso }}">{{ iso }}</time>"#)]
pub struct When {
    iso: String,
}

/// A body or a schema. JSON is indented, and keeps its digits and the order of its keys.
#[derive(Template)]
#[template(path = "code.html")]
pub struct Code<'a> {
    label: &'a str,
    text: String,
}

impl HtmlSafe for Badge {}
impl HtmlSafe for When {}
impl HtmlSafe for Code<'_> {}

impl Mood {
    pub fn class(self) -> &'static str {
        match self {
            Self::Good => "good",
            Self::Neutral => "neutral",
            Self::Wary => "wary",
            Self::Bad => "bad",
        }
    }
}

pub fn when(time: &Option<v1::Timestamp>) -> When {
    let time = words::moment(*time).unwrap_or_default();
    When { iso: time.to_rfc3339_opts(chrono::SecondsFormat::Secs, true) }
}

pub fn code<'a>(label: &'a str, text: &str) -> Code<'a> {
    Code { label, text: indented(text).unwrap_or_else(|| text.into()) }
}

/// Deep nesting would grow without bound, so the room is fixed.
fn indented(json: &str) -> Option<String> {
    serde_json::from_str::<&serde_json::value::RawValue>(json).ok()?;
    let mut room = vec![0; SHOWN_BYTES.min(1024 + 16 * json.len())];
    let mut writer = Cursor::new(&mut room[..]);
    jsonformat::format_reader_writer(
        json.as_bytes(),
        &mut writer,
        jsonformat::Indentation::TwoSpace,
    )
    .ok()?;
    let length = writer.position() as usize;
    room.truncate(length);
    String::from_utf8(room).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn indenting_changes_only_white_space() {
        let json = r#"{"b":1.10,"1":[123456789012345678901234567890,"a\\","{ \" ,é"],"a":{}}"#;
        let shown = indented(json).unwrap();
        assert_eq!(shown.lines().map(str::trim).collect::<String>().replace("\": ", "\":"), json);
        assert_eq!(indented("<html>, {"), None);
        assert_eq!(indented(&format!("{}{}", "[".repeat(30_000), "]".repeat(30_000))), None);
    }
}

//! JSON laid out in indented lines. It is never parsed, so numbers and key order stay as they were sent.

use crate::text::safe_json;

/// Deeper levels are indented no further.
const DEEPEST: u8 = 24;

#[derive(Default)]
pub struct Payload {
    pub json: String,
    /// The lines' text, end to end.
    text: String,
    /// Each line's depth, and where it starts in `text`.
    lines: Vec<(u8, u32)>,
    pub top: usize,
    pub left: usize,
}

impl Payload {
    pub fn new(json: String) -> Self {
        let (mut text, mut lines) = (String::new(), vec![(0, 0)]);
        let (mut depth, mut in_string, mut escaped, mut previous) = (0_usize, false, false, ' ');
        for character in json.chars() {
            if in_string {
                in_string = escaped || character != '"';
                escaped = !escaped && character == '\\';
            } else if character.is_ascii_whitespace() {
                continue;
            } else {
                let (opened, closes) =
                    (matches!(previous, '{' | '['), matches!(character, '}' | ']'));
                depth = (depth + usize::from(opened)).saturating_sub(usize::from(closes));
                if opened != closes || previous == ',' {
                    lines.push((depth.min(DEEPEST.into()) as u8, text.len() as u32));
                } else if previous == ':' {
                    text.push(' ');
                }
                (in_string, previous) = (character == '"', character);
            }
            text.push(character);
        }
        Self { json, text, lines, top: 0, left: 0 }
    }

    pub fn len(&self) -> usize {
        self.lines.len()
    }

    /// The lines in view, cut to a width.
    pub fn window(&mut self, height: usize, width: usize) -> Vec<String> {
        self.top = self.top.min(self.lines.len().saturating_sub(height));
        let line = |(index, (depth, start)): (usize, &(u8, u32))| {
            let end = self.lines.get(index + 1).map_or(self.text.len(), |(_, end)| *end as usize);
            let characters = std::iter::repeat_n(' ', usize::from(*depth) * 2)
                .chain(self.text[*start as usize..end].chars());
            safe_json(&characters.skip(self.left).take(width).collect::<String>())
        };
        self.lines.iter().enumerate().skip(self.top).take(height).map(line).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_keep_their_exact_text() {
        let json = r#"{"z" :1.10,"a":[9007199254740993, {}],"s":"a\"{,\\", "e":[ ]}"#;
        let expected = [
            "{",
            r#"  "z": 1.10,"#,
            r#"  "a": ["#,
            "    9007199254740993,",
            "    {}",
            "  ],",
            r#"  "s": "a\"{,\\","#,
            r#"  "e": []"#,
            "}",
        ];
        assert_eq!(Payload::new(json.into()).window(20, 80), expected);
    }
}

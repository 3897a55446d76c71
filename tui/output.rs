//! Prints results: tables for people, JSON for scripts. All of it is safe for a terminal.

use std::io::{self, Write};

use anyhow::Result;
use prost::Name;
use unicode_width::UnicodeWidthStr;

use crate::{
    json,
    text::{safe, safe_json},
    words::Facts,
};

const LARGEST_PAGE: usize = 1_000;

#[derive(Clone, Copy)]
pub struct Output {
    pub json: bool,
}

/// A listing, whose JSON is `{"<field>": [...]}`.
pub struct Listing<'a, T> {
    pub field: &'static str,
    pub header: &'static [&'static str],
    pub cells: &'a dyn Fn(&T) -> Vec<String>,
    /// Zero means all.
    pub limit: usize,
}

/// One line on stdout. Unlike `println!`, it does not panic when the pipe is closed.
pub fn say(line: impl AsRef<str>) -> Result<()> {
    Ok(writeln!(io::stdout(), "{}", safe(line.as_ref()))?)
}

/// One line on stderr, for what is no part of the result.
pub fn note(line: impl AsRef<str>) {
    let _ = writeln!(io::stderr(), "{}", safe(line.as_ref()));
}

pub fn say_json(json: &impl serde::Serialize) -> Result<()> {
    say_json_lines([json])
}

/// A line for each, in one write.
pub fn say_json_lines(all: impl IntoIterator<Item = impl serde::Serialize>) -> Result<()> {
    let line = |json| Ok(safe_json(&serde_json::to_string(&json)?) + "\n");
    let lines: String = all.into_iter().map(line).collect::<Result<_>>()?;
    Ok(io::stdout().write_all(lines.as_bytes())?)
}

pub fn say_facts(facts: &Facts) -> Result<()> {
    let width = facts.iter().map(|(name, _)| name.len()).max().unwrap_or(0);
    facts.iter().try_for_each(|(name, value)| say(format!("{name:width$}  {value}")))
}

impl Output {
    /// Prints a response as JSON, or else has it printed in words.
    pub fn show<M: Name>(
        self,
        response: &M,
        in_words: impl FnOnce(&M) -> Result<()>,
    ) -> Result<()> {
        if self.json { say_json(&json::of(response)?) } else { in_words(response) }
    }

    pub fn tell(self, response: &impl Name, words: impl AsRef<str>) -> Result<()> {
        self.show(response, |_| say(words))
    }

    /// Prints each page as it comes. `fetch` takes a page size and a token, and returns the next token.
    pub async fn list<T: Name>(
        self,
        listing: Listing<'_, T>,
        fetch: impl AsyncFn(i32, String) -> Result<(Vec<T>, String)>,
    ) -> Result<()> {
        let limit = if listing.limit == 0 { usize::MAX } else { listing.limit };
        let mut out = io::BufWriter::new(io::stdout());
        let (mut shown, mut token, mut widths) = (0, String::new(), Vec::new());
        loop {
            let (items, next) = fetch((limit - shown).min(LARGEST_PAGE) as i32, token).await?;
            if self.json {
                for (index, item) in (shown..).zip(&items) {
                    let lead =
                        if index == 0 { format!("{{\"{}\":[", listing.field) } else { ",".into() };
                    write!(out, "{lead}{}", safe_json(&json::of(item)?.to_string()))?;
                }
            } else if !items.is_empty() {
                let header =
                    (shown == 0).then(|| listing.header.iter().map(|it| it.to_string()).collect());
                write_rows(
                    &mut out,
                    header.into_iter().chain(items.iter().map(listing.cells)),
                    &mut widths,
                )?;
            }
            out.flush()?;
            (shown, token) = (shown + items.len(), next);
            if token.is_empty() || shown >= limit {
                break;
            }
        }

        match (self.json, shown) {
            (true, 0) => writeln!(out, "{{\"{}\":[],\"more\":false}}", listing.field)?,
            (true, _) => writeln!(out, "],\"more\":{}}}", !token.is_empty())?,
            (false, 0) => note(format!("No {}.", listing.field.replace('_', " "))),
            (false, _) if !token.is_empty() => note("There may be more; --limit 0 shows all."),
            (false, _) => {}
        }
        Ok(out.flush()?)
    }
}

/// Columns only ever widen, so later pages mostly line up with earlier ones.
pub fn write_rows(
    out: &mut impl Write,
    rows: impl Iterator<Item = Vec<String>>,
    widths: &mut Vec<usize>,
) -> io::Result<()> {
    let shown = |cell: &String| if cell.is_empty() { "-".into() } else { safe(cell) };
    let rows: Vec<Vec<String>> = rows.map(|row| row.iter().map(shown).collect()).collect();
    for row in &rows {
        widths.resize(row.len(), 0);
        // One long URL should not push every row's later columns out of sight.
        widths
            .iter_mut()
            .zip(row)
            .for_each(|(width, cell)| *width = cell.width().min(60).max(*width));
    }
    for row in rows {
        let pad = |(cell, width): (String, &usize)| {
            format!("{cell}{}", " ".repeat(width.saturating_sub(cell.width()) + 2))
        };
        writeln!(
            out,
            "{}",
            row.into_iter().zip(widths.iter()).map(pad).collect::<String>().trim_end()
        )?;
    }
    Ok(())
}

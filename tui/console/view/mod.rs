//! Draws the console.
//!
//! Colours are only the terminal's own red, green and blue on its own background, so they read on
//! light and dark alike, and words always say what a colour says.

mod bars;
mod dialogs;
mod screens;
mod tables;

use ratatui::{
    Frame,
    layout::{Constraint, Layout},
    style::{Color, Style},
    text::Span,
};

use super::app::App;
use crate::{text::safe, words::Mood};

const ACCENT: Style = Style::new().fg(Color::Blue).bold();

pub fn draw(frame: &mut Frame, app: &mut App) {
    app.log.catch_up();
    let heights = [
        Constraint::Length(2),
        Constraint::Fill(1),
        Constraint::Length(bars::footer_height(app, frame.area().width)),
    ];
    let [header, body, footer] = Layout::vertical(heights).areas(frame.area());
    bars::header(frame, header, app);
    screens::draw(frame, body, app);
    bars::footer(frame, footer, app);
    if let Some(dialog) = app.dialogs.last() {
        dialogs::draw(frame, body, dialog, app.read_only);
    }
    if !app.colors {
        frame.buffer_mut().content.iter_mut().for_each(|cell| cell.fg = Color::Reset);
    }
}

/// Anyone's text. Every string from the server is drawn through this.
fn plain(text: impl AsRef<str>) -> Span<'static> {
    Span::raw(safe(text.as_ref()))
}

fn style(mood: Mood) -> Style {
    match mood {
        Mood::Good => Style::new().fg(Color::Green),
        Mood::Neutral => Style::new(),
        Mood::Bad => Style::new().fg(Color::Red),
    }
}

fn moody((mood, text): (Mood, impl AsRef<str>)) -> Span<'static> {
    plain(text).style(style(mood))
}

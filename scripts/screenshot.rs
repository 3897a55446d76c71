//! Draws `docs/console.svg`: the real console, on a server with a few endpoints under load.
//! `make screenshot` runs it.

use std::{env, fmt::Write, io::Read, num::NonZero, time::Duration};

use anyhow::{Context, Result};
use axum::{Router, extract::Path, http::StatusCode, routing::post};
use hooklane::{Client, v1};
use portable_pty::{CommandBuilder, PtySize, native_pty_system};
use vt100::{Cell, Color, Screen};

const SIZE: PtySize = PtySize { rows: 24, cols: 104, pixel_width: 0, pixel_height: 0 };
const CELL: (f32, f32) = (8.4, 17.0);
const BACKGROUND: &str = "#15181e";
/// Each owner with the status that its receiver answers.
const OWNERS: [(&str, u16); 6] = [
    ("acme", 200),
    ("globex", 503),
    ("initech", 204),
    ("hooli", 410),
    ("umbrella", 200),
    ("wonka", 202),
];
const TYPES: [&str; 4] = ["order.created", "order.paid", "invoice.sent", "parcel.shipped"];

#[tokio::main]
async fn main() -> Result<()> {
    let client =
        Client::connect(&env::var("HOOKLANE_SERVER")?, &env::var("HOOKLANE_TOKEN")?).await?;
    let socket = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    for (owner, status) in OWNERS {
        let url = format!("http://{owner}.localhost:{}/{status}", socket.local_addr()?.port());
        let endpoint = Some(v1::Endpoint { owner: owner.into(), url, ..Default::default() });
        client
            .endpoints()
            .create_endpoint(v1::CreateEndpointRequest { endpoint, ..Default::default() })
            .await?;
    }
    let answer = async |Path(status): Path<u16>| {
        tokio::time::sleep(Duration::from_millis(fastrand::u64(8..40))).await;
        StatusCode::from_u16(status).unwrap_or_default()
    };
    tokio::spawn(axum::serve(socket, Router::new().route("/{status}", post(answer))).into_future());

    let pty = native_pty_system().openpty(SIZE)?;
    let mut command = CommandBuilder::new("hooklane");
    command.env_remove("NO_COLOR");
    let mut console = pty.slave.spawn_command(command)?;
    drop(pty.slave);
    let mut output = pty.master.try_clone_reader()?;
    let printed = std::thread::spawn(move || {
        let mut bytes = Vec::new();
        // Linux ends a pseudo-terminal with an error.
        let _ = output.read_to_end(&mut bytes);
        bytes
    });

    for step in 0..800_u16 {
        let (owner, _) = OWNERS[fastrand::usize(..OWNERS.len())];
        client.emit(owner, TYPES[fastrand::usize(..TYPES.len())], &step).await?;
        tokio::time::sleep(Duration::from_secs_f32(0.03 + 0.02 * (f32::from(step) / 40.0).sin()))
            .await;
    }
    console.kill()?;

    let printed = printed.join().ok().context("cannot read the console")?;
    let leaves = printed.windows(8).rposition(|it| it == b"\x1b[?1049l").unwrap_or(printed.len());
    let mut terminal =
        vt100::Parser::new(NonZero::try_from(SIZE.rows)?, NonZero::try_from(SIZE.cols)?, 0);
    terminal.process(&printed[..leaves]);
    Ok(std::fs::write("docs/console.svg", svg(terminal.screen())?)?)
}

/// Every character is placed by itself, so that any monospace font keeps the grid.
fn svg(screen: &Screen) -> Result<String> {
    let (width, height) = (f32::from(SIZE.cols + 2) * CELL.0, f32::from(SIZE.rows + 1) * CELL.1);
    let mut svg = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 {width:.0} {height:.0}' font-size='14' \
         font-family='Menlo,Consolas,\"DejaVu Sans Mono\",monospace'>\n\
         <rect width='100%' height='100%' rx='6' fill='{BACKGROUND}'/>\n"
    );
    let look = |cell: &Cell| (cell.fgcolor(), cell.bold(), cell.inverse());
    for row in 0..SIZE.rows {
        let cells = (0..SIZE.cols)
            .filter_map(|column| Some((f32::from(column + 1) * CELL.0, screen.cell(row, column)?)));
        let top = (f32::from(row) + 0.5) * CELL.1;
        for run in cells.collect::<Vec<_>>().chunk_by(|a, b| look(a.1) == look(b.1)) {
            let (left, (color, bold, inverse)) = (run[0].0, look(run[0].1));
            let mut fill = match color {
                Color::Idx(1) => "#f07178",
                Color::Idx(2) => "#8fd18b",
                Color::Idx(4) => "#6cb0f5",
                _ => "#d5dae3",
            };
            if inverse {
                let width = run.len() as f32 * CELL.0;
                writeln!(
                    svg,
                    "<rect x='{left:.1}' y='{top}' width='{width:.1}' height='{}' fill='{fill}'/>",
                    CELL.1
                )?;
                fill = BACKGROUND;
            }
            let visible = run.iter().filter(|(_, cell)| !cell.contents().trim().is_empty());
            let (places, text): (Vec<String>, String) =
                visible.map(|(x, cell)| (format!("{x:.1}"), cell.contents())).unzip();
            if !text.is_empty() {
                let (text, weight) =
                    (text.replace('&', "&amp;").replace('<', "&lt;"), if bold { 700 } else { 400 });
                writeln!(
                    svg,
                    "<text x='{}' y='{}' fill='{fill}' font-weight='{weight}'>{text}</text>",
                    places.join(" "),
                    top + 13.0
                )?;
            }
        }
    }
    Ok(svg + "</svg>\n")
}

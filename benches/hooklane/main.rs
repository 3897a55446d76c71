//! The benchmarks and the long fault run. They drive release servers from this process, over loopback.
//!
//! `speed`, `scale` or `faults` chooses what to run. Further words choose rows by their first word.

mod baseline;
mod console;
mod distance;
mod keeping_up;
mod listings;
mod load;
mod machine;
mod neighbours;
mod portal;
mod pressure;
mod report;
mod scale;
mod shaping;
mod sink;
mod speed;
mod traffic;
mod variants;

// Shared with the tests, which use more of them.
#[allow(dead_code, unused_imports)]
#[path = "../../tests/blackbox/faults/mod.rs"]
mod faults;
#[allow(dead_code, unused_imports)]
#[path = "../../tests/blackbox/support/mod.rs"]
mod support;

use std::process::ExitCode;

use tokio::runtime::Builder;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let mut words = std::env::args().skip(1).filter(|word| word != "--bench");
    let (suite, chosen) = (words.next().unwrap_or("speed".into()), words.collect::<Vec<_>>());
    // The driver shares the cores with what it measures, and one thread takes the least of them.
    let mut runtime =
        if suite == "faults" { Builder::new_multi_thread() } else { Builder::new_current_thread() };
    let passed = runtime.enable_all().build().unwrap().block_on(async {
        let mut report = report::Report::new(chosen.clone());
        match &*suite {
            "speed" => speed::run(&mut report).await,
            "scale" => scale::run(&mut report).await,
            "faults" => {
                let number = |at: usize| chosen.get(at).map(|it| it.parse().expect("a number"));
                let plan = faults::Plan {
                    seed: number(0).unwrap_or(1) as u64,
                    faults: number(1).unwrap_or(200),
                    events: number(1).map_or(500_000, |faults| 100 * faults),
                    events_per_second: number(2).unwrap_or(2_400),
                };
                return faults::run(&plan)
                    .await
                    .inspect(|it| println!("{it}"))
                    .inspect_err(|it| println!("{it}"))
                    .is_ok();
            }
            other => panic!("{other} is none of speed, scale and faults"),
        }
        report.passed()
    });
    if passed { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

//! `make bench`: speed beside the baseline.

use std::time::Instant;

use crate::{
    baseline,
    load::{KIB, MANY_OWNERS, Measured, RUN, Shape, Stage},
    report::{Report, median, percentile},
    support::Postgres,
};

const FAN_OUT: Shape = Shape { owners: 10, endpoints_each: 10, emitters: 100 };
const STRICT: Shape = Shape { owners: 1, endpoints_each: 1, emitters: 16 };
const BATCHES: Shape = Shape { owners: 8, endpoints_each: 1, emitters: 8 };

/// Three runs, each with a new server on a new database.
pub async fn thrice<T>(
    postgres: &Postgres,
    shape: Shape,
    run: impl AsyncFn(&Stage) -> T,
) -> Vec<T> {
    let mut runs = Vec::new();
    for _ in 0..3 {
        let stage = Stage::new(postgres, shape, &[]).await;
        runs.push(run(&stage).await);
        stage.clear().await;
    }
    runs
}

fn row(
    report: &mut Report,
    name: &str,
    runs: Vec<Measured>,
    (unit, base): (&str, f64),
    [must, aim]: [f64; 2],
) {
    let Measured { rate, cpu: [server, postgres, driver] } = median(runs, |it| it.rate);
    let (ratio, targets) =
        (format!("{:.1} {unit}", rate / base), format!("{must} {unit} ({aim} {unit})"));
    report.row(
        &[
            name,
            &format!("{rate:.0}"),
            &ratio,
            &targets,
            &format!("{server:.0} / {postgres:.0} / {driver:.0}"),
        ],
        rate >= must * base,
    );
}

pub async fn run(report: &mut Report) {
    let postgres = Postgres::start(&[]);
    let (b, b1) = (baseline::rate(&postgres, 16).await, baseline::rate(&postgres, 1).await);
    println!("Baseline: B = {b:.0} and B1 = {b1:.0} events a second, so T = {:.2} ms", 1e3 / b1);
    report.header(&[
        "Workload",
        "Per second",
        "Ratio",
        "Must (aim)",
        "CPU µs each: server / Postgres / driver",
    ]);

    // In the last two, emits outrun deliveries several times over, and the run lasts that much longer.
    for (name, shape, length, base, targets) in [
        (
            "owners: 100 with one endpoint each, 100 emitters",
            MANY_OWNERS,
            RUN,
            ("B", b),
            [2.0, 4.0],
        ),
        (
            "fanout: 10 owners with 10 endpoints each, 100 emitters",
            FAN_OUT,
            RUN / 3,
            ("B", b),
            [4.0, 6.0],
        ),
        ("strict: one endpoint, 16 emitters", STRICT, RUN / 3, ("B1", b1), [1.5, 3.0]),
    ] {
        if report.wants(name.split(':').next().unwrap()) {
            row(
                report,
                name,
                thrice(&postgres, shape, async |stage| stage.deliver_for(length).await).await,
                base,
                targets,
            );
        }
    }

    if report.wants("batch") {
        let accept = async |stage: &Stage| {
            stage.set_enabled(false).await;
            let end = Instant::now() + RUN;
            let emit = async {
                (stage.emit(100, KIB, move |_| Instant::now() < end).await, Instant::now())
            };
            stage.measure(emit).await
        };
        row(
            report,
            "batch: EmitBatch of 100, endpoints disabled, 8 emitters",
            thrice(&postgres, BATCHES, accept).await,
            ("B", b),
            [5.0, 10.0],
        );
    }

    if report.wants("latency") {
        let runs = thrice(&postgres, MANY_OWNERS, async |stage| stage.latencies().await).await;
        for (name, share, must, aim) in [("median", 0.5, 3.0, 1.5), ("p99", 0.99, 8.0, 3.0)] {
            let seconds = median(runs.iter().map(|run| percentile(run, share)).collect(), |it| *it);
            let name =
                format!("latency: Emit to arrival at 200 a second, {name} {:.2} ms", seconds * 1e3);
            report.row(
                &[
                    &name,
                    "200",
                    &format!("{:.1} T", seconds * b1),
                    &format!("{must} T ({aim} T)"),
                    "",
                ],
                seconds * b1 <= must,
            );
        }
    }
}

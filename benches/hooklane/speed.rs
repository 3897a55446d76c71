//! `make bench`: speed beside the baseline.

use std::time::Instant;

use crate::{
    baseline::{B, B1, Baseline},
    keeping_up,
    load::{MANY_OWNERS, Measured, RUN, Shape, Stage},
    report::{Report, median, percentile},
    shaping,
    support::Postgres,
    traffic::{Data, KIB, Way},
    variants,
};

const FAN_OUT: Shape = Shape { owners: 10, endpoints_each: 10, emitters: 100 };
pub const STRICT: Shape = Shape { owners: 1, endpoints_each: 1, emitters: 16 };
const IN_SQL: Shape = Shape { owners: 96, endpoints_each: 1, emitters: 32 };
const BATCHES: Shape = Shape { owners: 8, endpoints_each: 1, emitters: 8 };

/// Three runs, each with the baseline's rate from just before it, since machines drift.
async fn beside<T>(
    baseline: Baseline,
    postgres: &Postgres,
    shape: Shape,
    run: impl AsyncFn(&Stage) -> T,
) -> Vec<(f64, T)> {
    let mut runs = Vec::new();
    for _ in 0..3 {
        runs.push((baseline.rate(postgres).await, Stage::once(postgres, shape, &run).await));
    }
    runs
}

pub fn row(
    report: &mut Report,
    name: &str,
    runs: Vec<(f64, Measured)>,
    unit: &str,
    [must, aim]: [f64; 2],
) {
    let (base, Measured { rate, cpu: [server, postgres, driver] }) =
        median(runs, |(base, measured)| measured.rate / base);
    report.row(
        &[
            name,
            &format!("{rate:.0}"),
            &format!("{unit} = {base:.0}"),
            &format!("{:.2} {unit}", rate / base),
            &format!("{must} {unit} ({aim} {unit})"),
            &format!("{server:.0} / {postgres:.0} / {driver:.0}"),
        ],
        rate >= must * base,
    );
}

pub async fn run(report: &mut Report) {
    let postgres = Postgres::start(&[]);
    report.header(&[
        "Workload",
        "Per second",
        "Baseline",
        "Ratio",
        "Must (aim)",
        "CPU µs each: server / Postgres / driver",
    ]);

    // In `fanout` and `strict`, emits outrun deliveries several times over, and the run lasts that much longer.
    let (small, large) = (Data::Noise(KIB), Data::Ordinary(100 * KIB));
    for (name, shape, (length, way, data), baseline, targets) in [
        (
            "owners: 100 with one endpoint each, 100 emitters",
            MANY_OWNERS,
            (RUN, Way::Grpc, small),
            B,
            [2.5, 4.0],
        ),
        ("http: the same, by POST /v1/events", MANY_OWNERS, (RUN, Way::Http, small), B, [2.5, 4.0]),
        (
            "fanout: 10 owners with 10 endpoints each, 100 emitters",
            FAN_OUT,
            (RUN / 3, Way::Grpc, small),
            B,
            [5.0, 8.0],
        ),
        (
            "sql: hooklane.emit on 32 connections, one event a transaction",
            IN_SQL,
            (RUN, Way::Sql, small),
            B,
            [1.5, 2.5],
        ),
        (
            "large: as owners, with 100 KiB of ordinary JSON",
            MANY_OWNERS,
            (RUN, Way::Grpc, large),
            B,
            [0.25, 0.6],
        ),
        ("strict: one endpoint, 16 emitters", STRICT, (RUN / 3, Way::Grpc, small), B1, [1.5, 3.0]),
    ] {
        if report.wants(name.split(':').next().unwrap()) {
            let deliver = async |stage: &Stage| stage.deliver(length, way, data).await;
            let runs = beside(baseline, &postgres, shape, deliver).await;
            row(report, name, runs, baseline.name, targets);
        }
    }
    variants::run(report, &postgres).await;
    keeping_up::slow(report, &postgres).await;

    if report.wants("batch") {
        let accept = async |stage: &Stage| {
            stage.set_enabled(false).await;
            let end = Instant::now() + RUN;
            let emit = async {
                (stage.emit(100, KIB, move |_| Instant::now() < end).await, Instant::now())
            };
            stage.measure(emit).await
        };
        let runs = beside(B, &postgres, BATCHES, accept).await;
        row(
            report,
            "batch: EmitBatch of 100, endpoints disabled, 8 emitters",
            runs,
            B.name,
            [5.0, 10.0],
        );
    }

    if report.wants("latency") {
        let runs = beside(B1, &postgres, MANY_OWNERS, Stage::latencies).await;
        for (name, share, must, aim) in [("median", 0.5, 3.0, 1.5), ("p99", 0.99, 8.0, 3.0)] {
            let runs = runs.iter().map(|(b1, run)| (*b1, percentile(run, share)));
            let (b1, seconds) = median(runs.collect(), |(b1, seconds)| b1 * seconds);
            let name =
                format!("latency: Emit to arrival at 200 a second, {name} {:.2} ms", seconds * 1e3);
            report.row(
                &[
                    &name,
                    "200",
                    &format!("T = {:.2} ms", 1e3 / b1),
                    &format!("{:.2} T", seconds * b1),
                    &format!("{must} T ({aim} T)"),
                    "",
                ],
                seconds * b1 <= must,
            );
        }
    }
    keeping_up::others(report, &postgres).await;
    shaping::run(report, &postgres).await;
}

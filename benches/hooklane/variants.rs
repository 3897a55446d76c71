//! The rows of `make bench` that change one thing about `owners`, and are measured in its rate: `O`.

use std::time::Duration;

use crate::{
    load::{MANY_OWNERS, RUN, Shape, Stage},
    report::Report,
    sink::Sink,
    speed::row,
    support::*,
};

const VARIANTS: [(&str, [f64; 2]); 4] = [
    ("thousands: as owners, with 10,000 of them", [0.8, 0.95]),
    ("failing: as owners, with 1% of requests failing and a retry after 10 ms", [0.8, 0.95]),
    ("scripts: as owners, with a filter and a template on each", [0.8, 0.95]),
    ("apart: as owners, with two servers that are 1 ms from Postgres", [0.6, 0.9]),
];

pub async fn run(report: &mut Report, postgres: &Postgres) {
    for (name, targets) in VARIANTS {
        let (word, mut runs) = (name.split(':').next().unwrap(), Vec::new());
        if report.wants(word) {
            for _ in 0..3 {
                let plain =
                    Stage::once(postgres, MANY_OWNERS, async |it| it.deliver_for(RUN).await).await;
                let stage = stage(postgres, word).await;
                runs.push((plain.rate, stage.deliver_for(RUN).await));
                stage.clear().await;
            }
            row(report, name, runs, "O", targets);
        }
    }
}

async fn stage(postgres: &Postgres, variant: &str) -> Stage {
    let (mut shape, mut settings, sink) =
        (MANY_OWNERS, v1::Endpoint::default(), Sink::start(Duration::ZERO));
    match variant {
        "thousands" => shape = Shape { owners: 10_000, ..shape },
        "failing" => {
            (sink.seen.lock().unwrap().failing_share, settings.retry_policy) =
                (0.01, policy(10, 100))
        }
        "scripts" => {
            settings.filter = r#"data[1] >= 0 and type is startingwith("order.")"#.into();
            settings.template =
                r#"{"text":{{ type ~ " for " ~ subject }},"data":{{ data }}}"#.into();
        }
        _ => return Stage::new(postgres, shape, &[]).await.spread().await,
    }
    Stage::with(postgres, shape, &[], sink, settings).await
}

//! Measures the daemon beside its baselines. `scripts/bench` starts the services and runs this.

mod bare;
mod bucket;
mod busy;
mod fleet;
mod footprint;
mod large;
mod latency;
mod measure;
mod outage;
mod s3;
mod spark;
#[path = "../../tests/support/mod.rs"]
mod support;
mod table;
mod wide;

use std::panic::catch_unwind;
use std::process::ExitCode;
use std::thread;
use std::time::{Duration, Instant};

use table::Row;

/// Shrinks a run, to try the benchmark itself.
#[derive(Clone, Copy)]
struct Scale {
    is_small: bool,
}

impl Scale {
    fn count(self, full: usize) -> usize {
        if self.is_small { full.div_ceil(20) } else { full }
    }

    fn seconds(self, full: u64) -> Duration {
        Duration::from_secs(if self.is_small { full.div_ceil(10) } else { full })
    }
}

struct Benchmark {
    name: &'static str,
    run: fn(Scale) -> Vec<Row>,
    /// It only waits and counts, so it runs beside the others.
    is_quiet: bool,
}

/// `wide` comes last, since its partitions weigh on the broker for good.
const BENCHMARKS: &[Benchmark] = &[
    Benchmark { name: "latency", run: latency::run, is_quiet: false },
    Benchmark { name: "spark", run: spark::run, is_quiet: false },
    Benchmark { name: "one-query", run: footprint::one_query, is_quiet: true },
    Benchmark { name: "fleet", run: footprint::many_queries, is_quiet: false },
    Benchmark { name: "busy", run: busy::every_ten_seconds, is_quiet: false },
    Benchmark { name: "slow-broker", run: busy::slow_broker, is_quiet: false },
    Benchmark { name: "outage", run: outage::run, is_quiet: false },
    Benchmark { name: "s3", run: s3::run, is_quiet: true },
    Benchmark { name: "no-match", run: s3::glob_without_match, is_quiet: false },
    Benchmark { name: "globs", run: large::many_globs, is_quiet: false },
    Benchmark { name: "kept", run: large::long_log, is_quiet: false },
    Benchmark { name: "lag", run: large::lag, is_quiet: false },
    Benchmark { name: "wide", run: wide::run, is_quiet: false },
];

fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    if arguments.first().is_some_and(|first| first == bare::CHILD) {
        bare::child::main(&arguments[1..]);
    }
    if std::env::var_os("KAFKA_BOOTSTRAP").is_none() {
        eprintln!("The benchmark needs services, so run it with scripts/bench");
        return ExitCode::from(2);
    }
    let is_given = |word: &str| arguments.iter().any(|argument| argument == word);
    let scale = Scale { is_small: is_given("--small") };
    let chosen: Vec<_> = BENCHMARKS.iter().filter(|benchmark| is_given(benchmark.name)).collect();

    bare::warm_up(&support::stack::var("KAFKA_BOOTSTRAP"), scale.count(3000));
    let results = run_all(&chosen, scale);
    table::print(results.iter().flatten().flatten());
    if results.iter().all(Option::is_some) { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn run_all(chosen: &[&Benchmark], scale: Scale) -> Vec<Option<Vec<Row>>> {
    thread::scope(|scope| {
        let quiet: Vec<_> = (chosen.iter())
            .map(|&it| it.is_quiet.then(|| scope.spawn(move || run_one(it, scale))))
            .collect();
        let loud: Vec<_> =
            chosen.iter().map(|&it| if it.is_quiet { None } else { run_one(it, scale) }).collect();
        let both = quiet.into_iter().zip(loud);
        both.map(|(quiet, loud)| quiet.map_or(loud, |thread| thread.join().unwrap())).collect()
    })
}

/// `None` if it broke, which should not cost the others' figures.
fn run_one(benchmark: &Benchmark, scale: Scale) -> Option<Vec<Row>> {
    let started = Instant::now();
    let rows = catch_unwind(|| (benchmark.run)(scale)).ok();
    let outcome = if rows.is_some() { "took" } else { "BROKE after" };
    eprintln!("== {} {outcome} {} s", benchmark.name, started.elapsed().as_secs());
    rows.iter().flatten().for_each(|row| eprintln!("{row}"));
    rows
}

//! Days of jobs of every shape, paced by the real code and judged by a model of Burrow.

mod burrow;
mod daemon;
mod job;
mod kinds;
mod schedules;
mod trial;
mod world;

use std::ops::Range;
use std::thread;

use daemon::Rule;
use job::Shape;
use trial::{Outcome, Trial};

type Millis = i64;
/// One number for each of the topic's partitions.
type Ends = [i64; 4];

const SECOND: Millis = 1000;
const MINUTE: Millis = 60 * SECOND;
const HOUR: Millis = 60 * MINUTE;
const DAY: Millis = 24 * HOUR;

struct Case {
    name: &'static str,
    shape: Shape,
    keys: &'static str,
    /// The share of healthy time that may read ERR after the first hour. Zero for regular jobs.
    allowed: f64,
}

const fn case(name: &'static str, shape: Shape, allowed: f64) -> Case {
    Case { name, shape, keys: "", allowed }
}

const CASES: [Case; 12] = [
    case("1 s batches", Shape::EverySecond, 0.0),
    case("1 s batches, in bursts of 2 min every 20 min", Shape::Bursts, 0.0),
    case("10 s batches, working off a 10 h backlog", Shape::Backlog, 0.0),
    case("10 s batches, idle at night", Shape::IdleNights, 0.0),
    case("1 h batches", Shape::HourLongBatches, 0.0),
    case("an hourly run of one batch", Shape::Hourly, 0.0),
    case("an hourly run of 12 quick batches", Shape::HourlyDozen, 0.0),
    case("10 s batches, 3% taking 10 min", Shape::OftenSlow, 0.005),
    case("10 s batches, 0.1% taking 10 min", Shape::RarelySlow, 0.005),
    case("log-normal batches (median 30 s, σ = 1)", Shape::LogNormal, 0.005),
    case("1 s batches, one of 30 min every 3 to 5 h", Shape::LongPauses, 0.02),
    Case {
        keys: "stall_after = '1h'",
        ..case("the same with `stall_after = \"1h\"`", Shape::LongPauses, 0.0)
    },
];

impl Case {
    /// For each seed, the outcome under `rule`.
    fn run(&self, rule: Rule, seeds: Range<u64>) -> Vec<Outcome> {
        thread::scope(|scope| {
            let trial = |seed| scope.spawn(move || Trial::new(self.shape, seed).run(rule));
            let running: Vec<_> = seeds.map(trial).collect();
            running.into_iter().map(|trial| trial.join().unwrap()).collect()
        })
    }

    fn run_paced(&self, seeds: Range<u64>) -> Vec<Outcome> {
        self.run(Rule::Paced(self.keys), seeds)
    }

    fn assert_thresholds(&self, outcomes: &[Outcome]) {
        let name = self.name;
        let false_alarms = mean(outcomes, |outcome| outcome.false_alarms);
        assert!(false_alarms <= self.allowed, "{name}: ERR for {}", percent(false_alarms));
        let first_hour = mean(outcomes, |outcome| outcome.first_hour);
        assert!(first_hour < 0.1, "{name}: ERR for {} of the first hour", percent(first_hour));

        for outcome in outcomes {
            // What held before the first outage holds for the second too.
            let stall_after = outcome.stall_after.unwrap();
            for death in outcome.deaths.as_flattened() {
                let detected = death.until_first_stall.unwrap_or(Millis::MAX);
                let allowed = death.stall_after.unwrap().max(stall_after);
                assert!(detected <= allowed + 4 * MINUTE, "{name}: late STALL: {death:?}");
                assert_eq!(death.relapsed, 0, "{name}: the STALL did not last");
                assert!(
                    allowed <= stall_after.max(HOUR + 10 * MINUTE) * 11 / 10,
                    "{name}: learned an outage"
                );
            }
        }
    }
}

fn mean(outcomes: &[Outcome], figure: impl Fn(&Outcome) -> f64) -> f64 {
    outcomes.iter().map(figure).sum::<f64>() / outcomes.len() as f64
}

fn percent(share: f64) -> String {
    match 100.0 * share {
        0.0 => "0".to_owned(),
        ..0.01 => "<0.01%".to_owned(),
        percent @ ..1.0 => format!("{percent:.2}%"),
        percent => format!("{percent:.1}%"),
    }
}

#[test]
#[ignore = "takes seconds; .ci/run runs it"]
fn a_job_with_slow_batches_and_an_hourly_one_meet_every_threshold() {
    for case in
        CASES.iter().filter(|case| [Shape::OftenSlow, Shape::HourlyDozen].contains(&case.shape))
    {
        case.assert_thresholds(&[Trial::short(case.shape, 1000).run(Rule::Paced(""))]);
    }
}

/// Shows that the simulation can fail: real Burrow raises both of these false alarms.
#[test]
fn the_simple_rules_raise_false_alarms() {
    let false_alarms = |shape, rule| Trial::short(shape, 1001).run(rule).false_alarms;
    assert!(false_alarms(Shape::OftenSlow, Rule::EachBatch) > 0.3);
    assert!(false_alarms(Shape::HourLongBatches, Rule::Heartbeat) > 0.3);
}

#[test]
#[ignore = "takes minutes; prints the tables of pacing"]
fn every_shape_meets_every_threshold_on_many_seeds() {
    let seeds = 2000..2020;
    let mut tables = [
        "| job | each batch | heartbeat | paced | paced, worst seed |\n|---|--:|--:|--:|--:|\n",
        "| job, in the first hour | each batch | heartbeat | paced |\n|---|--:|--:|--:|\n",
        "| job, minutes to detect | each batch | heartbeat | paced |\n|---|--:|--:|--:|\n",
    ]
    .map(String::from);
    let mut all = Vec::new();
    for case in &CASES {
        let paced = case.run_paced(seeds.clone());
        let [each_batch, heartbeat] =
            [Rule::EachBatch, Rule::Heartbeat].map(|rule| case.run(rule, seeds.clone()));
        let cells = |figure: fn(&Outcome) -> f64, format: fn(f64) -> String| {
            [&each_batch, &heartbeat, &paced].map(|all| format(mean(all, figure))).join(" | ")
        };
        let minutes = |millis| format!("{:.1}", millis / MINUTE as f64);

        let false_alarms = cells(|outcome| outcome.false_alarms, percent);
        let worst = percent(paced.iter().map(|outcome| outcome.false_alarms).fold(0.0, f64::max));
        let first_hour = cells(|outcome| outcome.first_hour, percent);
        let detect = cells(|outcome| outcome.time_to_detect() as f64, minutes);
        tables[0] += &format!("| {} | {false_alarms} | {worst} |\n", case.name);
        tables[1] += &format!("| {} | {first_hour} |\n", case.name);
        tables[2] += &format!("| {} | {detect} |\n", case.name);
        all.push((case, paced));
    }
    println!("\n{}", tables.join("\n"));
    all.iter().for_each(|(case, paced)| case.assert_thresholds(paced));
}

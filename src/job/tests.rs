//! The judge at its first look, as in `lag`, with a row for each incident. `simulation` watches
//! the same incidents unfold.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::*;
use crate::checkpoint::{self, Checkpoint, Selection, Source, SourceOffset};
use crate::clock::{Now, time_of};
use crate::config::{Flags, load_with};
use crate::kafka::{Answer, LogEnd, Question};
use crate::offsets::{Offsets, Partition, of};
use crate::problem::{Problem, Reason};

/// A Friday, at 08:00 UTC.
const NOW: f64 = 1_800_000_000.0;

/// A job on one partition. Every time is in seconds before now.
#[derive(Clone, Default)]
struct Case {
    keys: &'static str,
    /// When each finished batch was planned, and where it ends. Each took a second.
    batches: Vec<(f64, i64)>,
    /// The ids of the batches lie this far apart, less one.
    holes: u64,
    /// How many earlier batches were purged, and when the first of all was.
    purged: Option<(u64, f64)>,
    planned: Option<(f64, i64)>,
    is_continuous: bool,
    /// Each record's timestamp.
    records: Vec<f64>,
    start: i64,
    open_transaction: Option<i64>,
    has_no_lookups: bool,
}

/// Runs that began at these times, each of so many batches. Ten records came before each batch, soon
/// after the run before. `waiting` more came after the last.
fn runs(starts: impl IntoIterator<Item = f64>, batches: usize, waiting: usize) -> Case {
    let (mut case, mut came_at) = (Case::default(), None);
    for start in starts {
        for batch in 0..batches {
            case.records.extend([came_at.unwrap_or(start + 1.0); 10]);
            case.batches.push((start - 10.0 * batch as f64, case.records.len() as i64));
        }
        came_at = Some(start - 10.0 * batches as f64 + 2.0);
    }
    case.records.extend(vec![came_at.unwrap(); waiting]);
    case
}

/// Batches every 10 s for a month, until so long ago.
fn always_on(ago: f64, waiting: usize) -> Case {
    Case {
        purged: Some((260_000, 30.0 * DAY)),
        ..runs((0..20).rev().map(|n| ago + 10.0 * f64::from(n)), 1, waiting)
    }
}

/// Runs at 02:00 UTC on the days so many ago.
fn nightly(days: impl IntoIterator<Item = u32>, batches: usize) -> Case {
    runs(days.into_iter().map(|day| f64::from(day) * DAY + 6.0 * HOUR), batches, 50)
}

impl Case {
    /// More batches, which read nothing.
    fn passing(mut self, times: impl IntoIterator<Item = f64>) -> Self {
        let end = self.batches.last().unwrap().1;
        self.batches.extend(times.into_iter().map(|time| (time, end)));
        self
    }

    fn judge(&self) -> Verdict {
        let time = |ago: f64| time_of(NOW - ago + 0.001);
        let batch = |place: usize, &(ago, end): &(f64, i64), is_finished: bool| checkpoint::Batch {
            id: self.purged.map_or(0, |it| it.0) + place as u64 * (self.holes + 1),
            planned_at: time(ago),
            written_at: time(ago),
            finished_at: is_finished.then(|| time(ago - 1.0)),
            watermark: None,
            is_continuous: self.is_continuous,
            sources: vec![Source { name: "0".into(), offset: SourceOffset::Kafka(at(end)) }],
        };
        let finished =
            Vec::from_iter(self.batches.iter().enumerate().map(|(id, it)| batch(id, it, true)));
        let first = self.batches.first().or(self.planned.as_ref()).map(|it| it.0);
        let checkpoint = Checkpoint {
            created_at: self.purged.map(|it| it.1).or(first).map(time),
            finished: finished.last().cloned(),
            planned: self.planned.as_ref().map(|it| batch(finished.len(), it, false).into()),
            initial: vec![Source { name: "0".into(), offset: SourceOffset::Kafka(at(0)) }],
            write_gap: (self.holes > 0).then_some(Duration::from_secs(10)),
            ..Checkpoint::default()
        };
        let progress = Arc::new(Progress::new(&checkpoint, &Selection::default(), time(0.0)));
        let past = |it: &checkpoint::Batch| PastBatch {
            timing: it.timing(),
            offsets: it.sources[0].offset.kafka().cloned(),
        };
        let (mut judge, mut probe, instant) = (Judge::default(), Probe::default(), Instant::now());
        if judge.wants_history(&progress, NOW) {
            judge.learn(
                &Vec::from_iter(finished[finished.len().saturating_sub(100)..].iter().map(past)),
                &progress,
                instant,
            );
        }
        let flags = Flags { bootstrap_server: Some("127.0.0.1:1".into()), ..Flags::default() };
        let config =
            load_with(&flags, &format!("[queries.job]\ncheckpoint = '/job'\n{}", self.keys), &[])
                .unwrap();
        let (now, rules) =
            (Now { instant, wall: time(0.0), steady: time(0.0) }, &config.queries[0].rules);
        loop {
            let snapshot = Snapshot {
                now,
                progress: &progress,
                read_from: instant,
                read_at: instant,
                logs: &(self, instant),
                rules,
            };
            let verdict = judge.judge(&snapshot, &mut probe);
            let asked = std::mem::take(&mut probe.open);
            if asked.is_empty() {
                return verdict;
            }
            let found: HashMap<_, _> =
                asked.iter().filter_map(|it| Some((it.clone(), self.answer(it.1)?))).collect();
            probe.hear(NOW, asked, &found);
        }
    }

    fn answer(&self, question: Question) -> Option<Answer> {
        let Question::From(time) = question else {
            return Some(Answer {
                offset: self.open_transaction.unwrap_or(self.records.len() as i64),
                timestamp: -1,
            });
        };
        let stamps = self.records.iter().map(|ago| ((NOW - ago) * 1000.0) as i64);
        let first = (0..).zip(stamps).skip(self.start as usize).find(|(_, stamp)| *stamp >= time);
        let (offset, timestamp) = first.unwrap_or((-1, -1));
        (!self.has_no_lookups).then_some(Answer { offset, timestamp })
    }
}

fn at(offset: i64) -> Offsets {
    of(&[("t", 0, offset)])
}

impl LogView for (&Case, Instant) {
    fn end(&self, _: &Partition) -> Option<LogEnd> {
        Some(LogEnd {
            offset: self.0.records.len() as i64,
            asked_at: self.1,
            since: self.1,
            before: None,
        })
    }

    fn why_no_end(&self, _: &Partition) -> Option<Problem> {
        None
    }

    fn start(&self, _: &Partition) -> Option<i64> {
        Some(self.0.start)
    }

    fn partition_count(&self, _: &str) -> Option<i32> {
        Some(1)
    }

    fn topic_id(&self, _: &str) -> Option<u128> {
        None
    }
}

/// Such as `stalled not_running tentative`, with the reason of each warning.
fn words(verdict: &Verdict) -> String {
    let diagnosis = verdict
        .diagnosis
        .iter()
        .flat_map(|it| [Some(it.cause), it.tentative.then_some("tentative")]);
    let warnings = verdict.warnings.iter().map(|warning| Reason::as_str(warning.reason));
    let health = format!("{:?}", verdict.health).to_lowercase();
    diagnosis.flatten().chain(warnings).fold(health, |words, word| words + " " + word)
}

#[test]
#[rustfmt::skip]
fn each_incident_gets_its_verdict() {
    let every = |gap: f64, from: f64| (0..).map(move |n| from - gap * f64::from(n)).take_while(|ago| *ago > 0.0);
    let dated = |mut case: Case, offset: usize, ago: f64| { case.records[offset] = ago; case };
    let weekdays = |until: u32| (until..40).rev().filter(|day| ![5, 6].contains(&(day % 7)));
    let sunday_job = nightly((2..40).rev().filter(|day| ![0, 1].contains(&(day % 7))), 1);
    let office = Case { purged: Some((72_000, 28.0 * DAY)), ..runs([14.0 * HOUR + 1000.0], 100, 50) };
    let rows = [
        ("a job that keeps up", always_on(5.0, 0), "caughtup"),
        ("a job between two batches", always_on(5.0, 8), "running"),
        ("a job that died 6 minutes ago", always_on(360.0, 50), "stalled not_running"),
        ("the same on a topic that was idle until just now", Case { records: [always_on(360.0, 0).records, vec![3.0]].concat(), ..always_on(360.0, 0) }, "running"),
        ("the same with stall_after", Case { keys: "stall_after = '7m'", ..always_on(360.0, 50) }, "running"),
        ("a job that hangs in a batch", Case { planned: Some((700.0, 210)), ..always_on(710.0, 50) }, "stalled in_batch"),
        ("a batch that is a thousand times as large", Case { planned: Some((700.0, 10_200)), ..always_on(710.0, 10_000) }, "running"),
        ("a first batch of 13 minutes", Case { planned: Some((780.0, 10)), records: vec![900.0; 10], ..Case::default() }, "running"),
        ("a first batch of two hours", Case { planned: Some((7200.0, 10)), records: vec![9000.0; 10], ..Case::default() }, "stalled in_batch"),
        ("a closing batch that read nothing", always_on(600.0, 12).passing([590.0]), "stalled not_running"),
        ("the same just now", always_on(60.0, 12).passing([50.0]), "running"),
        ("the same after retention took the records", Case { start: 212, ..always_on(600.0, 12).passing([590.0]) }, "stalled not_running records_lost"),
        ("a union that reads only its files", always_on(900.0, 50_000).passing(every(10.0, 890.0)), "stalled not_reading"),
        ("a trailing marker", always_on(900.0, 1).passing(every(10.0, 890.0)), "caughtup"),
        ("the same once the job has died", always_on(2000.0, 1).passing(every(10.0, 1990.0).take(90)), "stalled not_running"),
        ("aborted records behind a continuous job", Case { is_continuous: true, ..always_on(900.0, 5000).passing(every(10.0, 890.0)) }, "caughtup"),
        ("an open transaction", Case { open_transaction: Some(200), ..always_on(900.0, 30) }, "running open_transaction"),
        ("the same behind empty batches", Case { open_transaction: Some(200), ..always_on(900.0, 3).passing(every(10.0, 890.0)) }, "running open_transaction"),
        ("a finished record that is dated 50 minutes ahead", dated(always_on(7200.0, 50), 195, 4200.0), "stalled not_running"),
        ("a dead job on brokers without lookups by time", Case { has_no_lookups: true, ..always_on(7200.0, 50) }, "stalled not_running tentative"),
        ("a last batch that asynchronous tracking never wrote", Case { holes: 3, ..always_on(900.0, 1) }, "caughtup"),
        ("a dead job with asynchronous tracking", Case { holes: 3, purged: Some((999_999, 30.0 * DAY)), ..dated(always_on(900.0, 50), 249, 600.0) }, "stalled not_running"),
        ("a job that waits for minOffsetsPerTrigger", always_on(840.0, 6), "running"),
        ("the same for longer than Spark would", always_on(1000.0, 6), "stalled not_running"),
        ("a daily job after its first run", nightly([0], 1), "stalled not_running tentative"),
        ("the same four days later", nightly([4], 1), "stalled not_running"),
        ("an office-hours job at night", office, "stalled not_running tentative"),
        ("a daily job of 40 batches", nightly((0..9).rev(), 40), "running"),
        ("an hourly job of 40 batches", runs(every(HOUR, 9.5 * HOUR), 40, 50), "running"),
        ("an hourly job that is 10 minutes late", runs(every(HOUR, 9.0 * HOUR + 600.0).take(9), 1, 50), "stalled not_running"),
        ("a weekday job on a Friday", nightly(weekdays(0), 1), "running"),
        ("a job on the second of its two days off", sunday_job, "running"),
        ("a weekday job that missed today's run", nightly(weekdays(1), 1), "stalled not_running"),
        ("a daily job that has hung for six hours", Case { planned: Some((6.0 * HOUR, 130)), ..nightly((1..9).rev(), 1) }, "stalled in_batch"),
        ("a first run and a schedule", Case { keys: "schedule = '0 3 * * *'\ntimezone = 'Europe/Berlin'", ..nightly([0], 1) }, "running"),
        ("a schedule that was missed", Case { keys: "schedule = '0 0 7 ? * 2-6'\ngrace = '50m'", ..nightly([0], 1) }, "stalled not_running"),
    ];
    let wrong = rows.iter().map(|(name, case, expected)| (name, words(&case.judge()), expected));
    assert_eq!(Vec::from_iter(wrong.filter(|(_, got, expected)| got != *expected)), []);
}

#[test]
fn a_diagnosis_says_what_was_expected_and_why() {
    let verdict = nightly((1..40).rev().filter(|day| ![5, 6].contains(&(day % 7))), 1).judge();
    assert_eq!(verdict.next_run_due_at.map(f64::round), Some(NOW - 6.0 * HOUR));
    let message = verdict.diagnosis.unwrap().message;
    assert!(
        message.ends_with("; it usually starts at 02:00 UTC on weekdays, and is 6 h late"),
        "{message}"
    );
}

#[test]
fn idle_gaps_on_a_sparse_topic_are_no_schedule() {
    let mut case = runs((1..30).rev().map(|hours| f64::from(hours) * HOUR), 1, 0);
    case.records =
        case.batches.iter().flat_map(|(ago, _)| [ago + 1.0; 10]).chain([400.0; 10]).collect();
    let verdict = case.judge();
    assert_eq!((words(&verdict), verdict.next_run_due_at), ("stalled not_running".into(), None));
}

#[test]
fn batches_whose_files_tell_no_duration_are_bounded_by_their_spacing() {
    let limit = |gap: f64| {
        let planned = (0..5).map(|id| (id, time_of(NOW + gap * id as f64)));
        let past = planned.map(|(id, planned_at)| PastBatch {
            timing: checkpoint::Timing {
                id,
                planned_at,
                written_at: planned_at,
                committed_at: None,
            },
            offsets: None,
        });
        let mut batches = batches::Batches::default();
        batches.replace(&Batch::all(&Vec::from_iter(past)), None);
        batches.usual_limit()
    };
    assert_eq!([1.25, 600.0, DAY].map(limit), [300.0, 1200.0, HOUR]);
}

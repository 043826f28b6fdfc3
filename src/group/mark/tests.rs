use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;
use crate::group::window::Window;
use crate::group::{Cadence, GlobTag};
use crate::job::{Memory, Pause, Pauses, Skipped, SlowBatches};

/// What releases have stored, one mark a line.
const RELEASED: &str = include_str!("../../../tests/fixtures/marks.txt");
const DAY: f64 = 86_400.0;

fn released(line: usize) -> &'static str {
    RELEASED.lines().nth(line).unwrap()
}

fn ages(window: &Window) -> Vec<u64> {
    window.ages().iter().flatten().map(Duration::as_secs).collect()
}

prop_compose! {
    fn mark()(
        query in any::<u32>(),
        batch in prop::option::of(prop_oneof![0..=i64::MAX as u64, Just(i64::MAX as u64), 0..1000_u64]),
        at in 1_000_000_000..4_000_000_000_u32,
        ages in prop::array::uniform9(prop::option::of(0..4_000_000_000_u64)),
        waited in prop::option::of(0.0..300.0 * DAY),
        pauses in prop::collection::vec((0.0..300.0 * DAY, 240.0..60.0 * DAY), 0..=8),
        [first, second, overrun, run] in prop::array::uniform4(0.0..DAY),
        since_long_run in 0..4_u8,
        [has_learned, is_new, is_stalled, is_past_log_end, is_fork, is_certain] in prop::array::uniform6(any::<bool>()),
        skip in prop::option::of((0..4_000_000_000_u64, 0.0..DAY)),
    ) -> Mark {
        let (at, mut ages) = (f64::from(at), ages.into_iter());
        let window = Window::after_commit(|| ages.next()?.map(Duration::from_millis));
        let mut known = Vec::from_iter(pauses.into_iter().map(|(age, length)| Pause { began: at - age - length, ended: at - age }));
        known.sort_by(|a, b| a.ended.total_cmp(&b.ended));
        let memory = Memory {
            waiting_since: waited.map(|waited| at - waited),
            pauses: Pauses { known, run, since_long_run },
            slow: SlowBatches { longest: [first, second], overrun },
            skipped: skip.map(|(records, left)| Skipped { records, is_certain, reported_until: at + left }),
            has_learned, is_new, is_stalled, is_past_log_end,
        };
        let stored = Stored { at, window, memory, glob: GlobTag::of(&query.to_string()), is_fork, is_gone: false };
        Mark { query: QueryTag(query), batch, stored: Some(stored) }
    }
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(6), failure_persistence: None, ..Config::default() })]

    #[test]
    fn any_mark_is_short_and_printable_and_reads_back_nearly_as_it_was(mark in mark()) {
        let text = mark.to_string();
        prop_assert!(text.len() <= 125, "{} bytes", text.len());
        prop_assert!(text.bytes().all(|byte| (b' '..=b'~').contains(&byte)));
        let read = Mark::decode(&text).unwrap();
        prop_assert_eq!((read.query, read.batch), (mark.query, mark.batch));
        // So nothing drifts over many restarts.
        prop_assert_eq!(read.to_string(), text);

        let (read, written) = (read.stored.unwrap(), mark.stored.unwrap());
        prop_assert_eq!((read.at, read.glob, read.is_fork), (written.at, written.glob, written.is_fork));
        for (read, written) in read.window.ages().into_iter().zip(written.window.ages()) {
            let [read, written] = [read, written].map(|age| age.map_or(-1.0, |age| age.as_secs_f64()));
            prop_assert!(read <= written + 0.001 + written / 1e5 && read + 1.0 >= 0.93 * (written + 1.0));
        }
        let (at, read, written) = (read.at, read.memory, written.memory);
        let is_near = |a: f64, b: f64, share: f64| (a - b).abs() <= (b + 1.0) * share;
        let waited = |it: &Memory| it.waiting_since.map_or(-1.0, |since| at - since);
        prop_assert!(is_near(waited(&read), waited(&written), 0.0002));
        prop_assert_eq!(read.pauses.known.len(), written.pauses.known.len());
        for (read, written) in read.pauses.known.iter().zip(&written.pauses.known) {
            prop_assert!((read.ended - written.ended).abs() <= 15.0 && is_near(read.length(), written.length(), 0.003));
        }
        prop_assert!(is_near(read.slow.longest[1], written.slow.longest[1], 0.03));
        let flags = |it: &Memory| (it.has_learned, it.is_new, it.is_stalled, it.is_past_log_end, it.pauses.since_long_run);
        prop_assert_eq!(flags(&read), flags(&written));
        if let Some(written) = written.skipped.filter(|_| mark.batch < Some(100_000_000_000)) {
            let read = read.skipped.unwrap();
            prop_assert_eq!((read.records, read.is_certain), (written.records, written.is_certain));
            prop_assert!((read.reported_until - written.reported_until).abs() <= 30.0);
        }
    }

    #[test]
    fn a_damaged_mark_decodes_only_to_what_it_says(line in 0..RELEASED.lines().count(), at: prop::sample::Index, cut in 0..9_usize, junk in ".{0,4}") {
        let (whole, at) = (released(line), at.index(released(line).len()));
        let text = format!("{}{junk}{}", &whole[..at], &whole[(at + cut).min(whole.len())..]);
        let words: Vec<_> = text.split(' ').collect();
        if let Some(mark) = Mark::decode(&text) {
            prop_assert_eq!(format!("q={}", mark.query), words[1].to_lowercase());
            prop_assert_eq!(mark.batch, words[2].strip_prefix("b=").unwrap().parse().ok());
            prop_assert!(mark.stored.is_none() || [71, 72, 80].contains(&words[3].len()));
        }
        // Damage to the last word alone must not cost the group its owner.
        if at > whole.rfind(' ').unwrap() {
            prop_assert_eq!(Mark::decode(&text).map(|it| it.batch), Mark::decode(whole).map(|it| it.batch));
        }
    }
}

#[test]
fn every_released_mark_is_read_whole() {
    for text in RELEASED.lines() {
        let mark = Mark::decode(text).unwrap();
        assert!(mark.stored.is_some(), "{text}");
        assert!(text.starts_with("spark-offset-sync/1") || mark.to_string() == text);
    }
}

#[test]
fn version_1_keeps_its_wait_and_its_slow_batches() {
    let Stored { at, window, memory, .. } = Mark::decode(released(0)).unwrap().stored.unwrap();
    assert_eq!((at, ages(&window)), (1_800_000_000.0, vec![0, 10, 20]));
    let slow = SlowBatches { longest: [600.0, 500.0], overrun: 0.0 };
    assert_eq!(memory, Memory { waiting_since: Some(at - 7.0), slow, ..Memory::default() });
}

/// The last release with version 1 wrote this to a real broker, after twelve batches 3 s apart.
#[test]
fn a_group_that_bears_version_1_is_adopted_with_its_window_intact() {
    let mark = Mark::decode(released(2)).unwrap();
    let (now, wall) = (std::time::UNIX_EPOCH, mark.written_at().unwrap());
    assert_eq!(
        ages(&mark.stored.as_ref().unwrap().window),
        [0, 20, 23, 26, 29, 32, 35, 38, 41, 44]
    );
    let mut cadence = Cadence::resume(now, wall + 5.0, &mark, &Position::default());
    assert_eq!(ages(&cadence.window_after_commit(now)), [0, 5, 25, 28, 31, 34, 37, 40, 43, 46]);
}

#[test]
fn version_2_never_changes() {
    let at = 1_800_000_000.0;
    let known = vec![
        Pause { began: at - 2.0 * DAY, ended: at - DAY },
        Pause { began: at - 3600.0, ended: at - 600.0 },
    ];
    let memory = Memory {
        waiting_since: Some(at - 420.0),
        pauses: Pauses { known, run: 7200.0, since_long_run: 2 },
        slow: SlowBatches { longest: [600.0, 500.0], overrun: 900.0 },
        has_learned: true,
        is_stalled: true,
        skipped: Some(Skipped { records: 1388, is_certain: true, reported_until: at + 3600.0 }),
        ..Memory::default()
    };
    let mut ages = [10, 20].map(Duration::from_secs).into_iter();
    let stored = Stored {
        at,
        window: Window::after_commit(|| ages.next()),
        memory,
        glob: GlobTag::of("s3://lake/*"),
        is_fork: true,
        is_gone: false,
    };
    let mark = Mark { query: QueryTag(0x5f3a_9c1e), batch: Some(42), stored: Some(stored) };
    assert_eq!(mark.to_string(), released(3));
}

#[test]
fn the_mark_of_a_checkpoint_that_is_gone_has_one_more_word() {
    let mut mark = Mark::decode(released(3)).unwrap();
    mark.stored.as_mut().unwrap().is_gone = true;
    assert_eq!(mark.to_string(), format!("{} gone", released(3)));
    assert_eq!(Mark::decode(&mark.to_string()), Some(mark));
}

#[test]
fn a_later_version_is_ours_but_has_no_memory() {
    let mark = Mark::decode(&(released(0).replace("/1", "/3") + " more")).unwrap();
    assert_eq!((mark.query, mark.batch, mark.stored), (QueryTag(0x5f3a_9c1e), Some(42), None));
    assert!(Mark::is_ours("spark-offset-sync/17 something else"));
}

#[test]
fn other_metadata_is_not_ours() {
    for text in ["", "host-1", "spark-offset-sync", "spark-offset-sync/", "spark-offset-sync/x"] {
        assert!(!Mark::is_ours(text), "{text}");
        assert_eq!(Mark::decode(text), None);
    }
}

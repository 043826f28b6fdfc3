//! The metadata of every commit. This is a stored format: groups outlive the daemon's versions.
//!
//! `spark-offset-sync/1 q=5f3a9c1e b=42 MEMORY`. Later versions must keep the first three words.

use std::fmt;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;

use super::between;
use super::waits::{Provisional, Waits};
use super::window::Window;

const PREFIX: &str = "spark-offset-sync/";
const VERSION: &str = "1";

// The memory is the commit's Unix time and then 16 durations, all big-endian whole seconds. With
// the longest batch id that makes 125 bytes of text; Burrow 1.9.5 loses a group beyond 126.
const TIME_BYTES: usize = 5;
const DURATION_BYTES: usize = 3;
const DURATIONS: usize = 16;
const ABSENT: u64 = (1 << (8 * DURATION_BYTES)) - 1;

/// Tells one query from another: the first eight digits of the id that Spark gave it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct QueryTag(u32);

#[derive(Clone, Debug, PartialEq)]
pub struct Mark {
    pub query: QueryTag,
    /// `None` for the offsets that the query started from.
    pub batch: Option<u64>,
    /// `None` in the mark of a later version.
    pub(super) memory: Option<Box<Memory>>,
}

/// What a pacer needs to carry on after a restart, since Kafka returns no commit times.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Memory {
    /// The time that all ages are counted back from.
    pub as_of: SystemTime,
    pub window: Window,
    /// How long records have been waiting, if any are.
    pub waited: Option<Duration>,
    pub waits: Waits,
}

impl QueryTag {
    pub fn of(query_id: Option<&str>) -> Self {
        let Some(id) = query_id else { return Self(0) };
        // Spark's ids are random UUIDs.
        let tag = id.split_once('-').and_then(|(digits, _)| Self::parse(digits));
        tag.unwrap_or_else(|| Self::hash_of(id))
    }

    /// FNV-1a, which no Rust release can change.
    pub fn hash_of(text: &str) -> Self {
        let mix = |hash: u32, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193);
        Self(text.bytes().fold(0x811c_9dc5, mix))
    }

    fn parse(digits: &str) -> Option<Self> {
        u32::from_str_radix(digits, 16)
            .ok()
            .filter(|_| digits.len() == 8 && !digits.starts_with('+'))
            .map(Self)
    }
}

impl fmt::Display for QueryTag {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:08x}", self.0)
    }
}

impl Mark {
    /// Whether any version of this program wrote `metadata`.
    pub fn is_ours(metadata: &str) -> bool {
        let version = metadata.strip_prefix(PREFIX).and_then(|rest| rest.split(' ').next());
        version.is_some_and(|version| version.parse::<u32>().is_ok())
    }

    /// Frees what only the start of a pacer needs.
    pub fn drop_memory(&mut self) {
        self.memory = None;
    }

    /// When the commit was made, by its writer's clock.
    pub fn written_at(&self) -> Option<SystemTime> {
        Some(self.memory.as_ref()?.as_of)
    }

    /// Partitions that the job dropped, or that the broker refuses, keep an older mark.
    pub fn newest<'a>(metadata: impl Iterator<Item = &'a str>) -> Option<Self> {
        let mut distinct: Vec<_> = metadata.collect();
        distinct.dedup();
        distinct
            .into_iter()
            .filter_map(Self::decode)
            .max_by_key(|mark| (mark.written_at(), mark.batch))
    }

    pub fn decode(metadata: &str) -> Option<Self> {
        let mut words =
            metadata.strip_prefix(PREFIX).filter(|_| Self::is_ours(metadata))?.split(' ');
        let version = words.next()?;
        let query = QueryTag::parse(words.next()?.strip_prefix("q=")?)?;
        let batch = match words.next()?.strip_prefix("b=")? {
            "-" => None,
            id => Some(id.parse().ok()?),
        };
        let memory = words.next().filter(|_| version == VERSION).and_then(Memory::decode);
        Some(Self { query, batch, memory: memory.map(Box::new) })
    }
}

impl fmt::Display for Mark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{PREFIX}{VERSION} q={} b=", self.query)?;
        match self.batch {
            Some(id) => write!(f, "{id}")?,
            None => f.write_str("-")?,
        }
        self.memory.iter().try_for_each(|memory| write!(f, " {}", memory.encode()))
    }
}

impl Memory {
    fn encode(&self) -> String {
        let Waits { longest: [first, second], overrun, guess } = self.waits;
        let waits =
            [first, second, overrun.length, overrun.expires_in, guess.length, guess.expires_in];
        // The newest commit is the one that bears the mark, so its age is always zero.
        let durations =
            self.window.0[1..].iter().copied().chain([self.waited]).chain(waits.map(Some));

        let time = between(UNIX_EPOCH, self.as_of).as_secs().min((1 << (8 * TIME_BYTES)) - 1);
        let mut bytes = time.to_be_bytes()[8 - TIME_BYTES..].to_vec();
        for duration in durations {
            let seconds = duration.map_or(ABSENT, |duration| duration.as_secs().min(ABSENT - 1));
            bytes.extend(&seconds.to_be_bytes()[8 - DURATION_BYTES..]);
        }
        URL_SAFE_NO_PAD.encode(bytes)
    }

    fn decode(text: &str) -> Option<Self> {
        let bytes = URL_SAFE_NO_PAD.decode(text).ok()?;
        if bytes.len() != TIME_BYTES + DURATIONS * DURATION_BYTES {
            return None;
        }
        let number = |bytes: &[u8]| bytes.iter().fold(0, |high, &low| high << 8 | u64::from(low));
        let (time, durations) = bytes.split_at(TIME_BYTES);
        let mut durations = durations.chunks(DURATION_BYTES).map(number);
        let mut next = || durations.next().filter(|&n| n != ABSENT).map(Duration::from_secs);

        let mut window = Window::default();
        window.record_commit();
        window.0[1..].fill_with(&mut next);
        Some(Self {
            as_of: UNIX_EPOCH.checked_add(Duration::from_secs(number(time)))?,
            window,
            waited: next(),
            waits: Waits {
                longest: [next()?, next()?],
                overrun: Provisional { length: next()?, expires_in: next()? },
                guess: Provisional { length: next()?, expires_in: next()? },
            },
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    /// What releases have stored, one mark a line.
    const RELEASED: &str = include_str!("../../tests/fixtures/marks.txt");
    const STORED: &str = RELEASED.split_at(107).0;

    fn duration() -> impl Strategy<Value = Duration> {
        prop_oneof![(0..100_000_000_u64).prop_map(Duration::from_millis), any::<Duration>()]
    }

    prop_compose! {
        fn mark()(
            query in any::<u32>(),
            batch in prop::option::of(prop_oneof![any::<u64>(), Just(u64::MAX), 0..1000_u64]),
            as_of in any::<SystemTime>(),
            ages in prop::array::uniform10(prop::option::of(duration())),
            waited in prop::option::of(duration()),
            [first, second, a, b, c, d] in prop::array::uniform6(duration()),
        ) -> Mark {
            let mut window = Window(ages);
            window.record_commit();
            let overrun = Provisional { length: a, expires_in: b };
            let guess = Provisional { length: c, expires_in: d };
            let waits = Waits { longest: [first, second], overrun, guess };
            let memory = Some(Box::new(Memory { as_of, window, waited, waits }));
            Mark { query: QueryTag(query), batch, memory }
        }
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(6), failure_persistence: None, ..Config::default() })]

        #[test]
        fn any_mark_is_short_printable_and_reads_back(mark in mark()) {
            let text = mark.to_string();
            prop_assert!(text.len() <= 126, "{} bytes", text.len());
            prop_assert!(text.bytes().all(|byte| (b' '..=b'~').contains(&byte)));
            let read = Mark::decode(&text).unwrap();
            prop_assert_eq!((read.query, read.batch), (mark.query, mark.batch));
            prop_assert_eq!(read.to_string(), text);

            let stored = |age: Duration| Duration::from_secs(age.as_secs().min(ABSENT - 1));
            let (read, written) = (read.memory.unwrap(), mark.memory.unwrap());
            prop_assert_eq!(read.window.0, written.window.0.map(|age| age.map(stored)));
            prop_assert_eq!(read.waited, written.waited.map(stored));
            prop_assert_eq!(read.waits.longest, written.waits.longest.map(stored));
        }

        #[test]
        fn a_damaged_mark_decodes_only_to_what_it_says(at in 0..STORED.len(), cut in 0..9_usize, junk in ".{0,4}") {
            let text = format!("{}{junk}{}", &STORED[..at], &STORED[(at + cut).min(STORED.len())..]);
            let words: Vec<_> = text.split(' ').collect();
            if let Some(mark) = Mark::decode(&text) {
                prop_assert_eq!(format!("q={}", mark.query), words[1].to_lowercase());
                prop_assert_eq!(mark.batch, words[2].strip_prefix("b=").unwrap().parse().ok());
                prop_assert!(mark.memory.is_none() || words[3].len() == 71);
            }
            // Damage to the memory alone must not cost the group its owner.
            if at > STORED.rfind(' ').unwrap() {
                prop_assert_eq!(Mark::decode(&text).map(|mark| mark.batch), Some(Some(42)));
            }
        }
    }

    #[test]
    fn version_1_never_changes() {
        let seconds = Duration::from_secs;
        let mut window = Window::default();
        window.0[..3].copy_from_slice(&[0, 10, 20].map(|age| Some(seconds(age))));
        let memory = Memory {
            as_of: UNIX_EPOCH + seconds(1_800_000_000),
            window,
            waited: Some(seconds(7)),
            waits: Waits {
                longest: [seconds(600), seconds(500)],
                overrun: Provisional { length: seconds(3600), expires_in: seconds(100) },
                guess: Provisional { length: seconds(300), expires_in: seconds(200) },
            },
        };
        let query = QueryTag::of(Some("5f3a9c1e-7d52-4b0e-9a41-0c6f1e2d3b4a"));
        let mark = Mark { query, batch: Some(42), memory: Some(Box::new(memory)) };
        assert_eq!(mark.to_string(), STORED);
        assert_eq!(Mark::decode(STORED), Some(mark));
    }

    #[test]
    fn every_released_mark_is_read_whole() {
        for text in RELEASED.lines() {
            assert_eq!(Mark::decode(text).unwrap().to_string(), text);
        }
    }

    #[test]
    fn a_later_version_is_ours_but_has_no_memory() {
        let later = STORED.replace("/1", "/2") + " more";
        let mark = Mark::decode(&later).unwrap();
        assert_eq!((mark.query, mark.batch, mark.memory), (QueryTag(0x5f3a_9c1e), Some(42), None));
        assert!(Mark::is_ours("spark-offset-sync/17 something else"));
    }

    #[test]
    fn other_metadata_is_not_ours() {
        for text in ["", "host-1", "spark-offset-sync", "spark-offset-sync/", "spark-offset-sync/x"]
        {
            assert!(!Mark::is_ours(text), "{text}");
            assert_eq!(Mark::decode(text), None);
        }
    }

    #[test]
    fn an_id_that_is_no_uuid_gets_a_stable_tag() {
        assert_eq!(QueryTag::of(Some("a")).to_string(), "e40c292c");
        assert_eq!(QueryTag::of(None).to_string(), "00000000");
    }
}

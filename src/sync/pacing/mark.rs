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
        // Spark's ids are random UUIDs. Any other gets FNV-1a, which no Rust release can change.
        id.split_once('-').and_then(|(digits, _)| Self::parse(digits)).unwrap_or_else(|| {
            let mix = |hash: u32, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193);
            Self(id.bytes().fold(0x811c_9dc5, mix))
        })
    }

    fn parse(digits: &str) -> Option<Self> {
        u32::from_str_radix(digits, 16).ok().filter(|_| digits.len() == 8).map(Self)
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

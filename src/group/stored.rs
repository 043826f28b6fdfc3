//! The fourth word of the mark: what a daemon needs to carry on after a restart.
//!
//! This is a stored format. `ARCHITECTURE.md` has the layout of both versions.

use bytes::{Buf, BufMut};

use super::window::Window;
use crate::checkpoint::QueryTag;
use crate::clock::length_of;
use crate::job::{Memory, Pause, Pauses, Skipped, SlowBatches};

const HOUR: f64 = 3600.0;
const DAY: f64 = 24.0 * HOUR;

const V1_BYTES: usize = 53;
const V2_BYTES: usize = 54;
/// A skip follows only while it is reported, and only if the batch's id leaves room.
pub const SKIP_BYTES: usize = 6;
const V2_BYTES_WITH_SKIP: usize = V2_BYTES + SKIP_BYTES;

const COMMIT_AGE: Scale = Scale { most_seconds: 60.0 * DAY, most_code: 254 };
const WAIT: Scale = Scale { most_seconds: 400.0 * DAY, most_code: 65_534 };
const PAUSE: Scale = Scale { most_seconds: 400.0 * DAY, most_code: 4095 };
const BATCH: Scale = Scale { most_seconds: DAY, most_code: 255 };
/// A pause's end is kept modulo 2^20 of these, which is a year. So it does not drift over restarts.
const PAUSE_TICK: f64 = 30.0;
const RUN_TICK: f64 = HOUR / 2.0;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Stored {
    /// When the commit was made, in seconds since 1970. Kafka does not return that.
    pub at: f64,
    pub window: Window,
    pub memory: Memory,
    pub glob: GlobTag,
    /// The job runs beside another that looks like a release or a copy of it.
    pub is_fork: bool,
    /// The writer has seen the checkpoint go, and commits no more. This is the mark's fifth word.
    pub is_gone: bool,
}

/// Tells which glob found the group's checkpoint. It has 19 bits, which are zero for no glob.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct GlobTag(u32);

impl GlobTag {
    pub fn of(glob: &str) -> Self {
        Self(QueryTag::hash_of(glob).0 % ((1 << 19) - 1) + 1)
    }
}

/// Keeps a length on a logarithmic scale.
struct Scale {
    most_seconds: f64,
    most_code: u32,
}

impl Scale {
    fn code(&self, seconds: f64) -> f64 {
        (seconds.clamp(0.0, self.most_seconds).ln_1p() / self.most_seconds.ln_1p())
            * f64::from(self.most_code)
    }

    fn seconds(&self, code: impl Into<f64>) -> f64 {
        (code.into() / f64::from(self.most_code) * self.most_seconds.ln_1p()).exp_m1()
    }
}

/// The latest time up to `now` that is `code` ticks modulo 2 to the power of `bits`.
fn time_before(now: f64, code: u32, tick: f64, bits: u32) -> f64 {
    let ticks = (now / tick).round() as i64;
    (ticks - (ticks - i64::from(code)).rem_euclid(1 << bits)) as f64 * tick
}

impl Stored {
    pub fn encode(&self) -> Vec<u8> {
        let Memory { waiting_since, pauses, slow, skipped, .. } = &self.memory;
        let (mut bytes, at) = (Vec::with_capacity(V2_BYTES_WITH_SKIP), self.at as u32);
        bytes.put_u32(at);
        // The newest commit is the one that bears the mark, so its age is always zero. The others are
        // rounded down, since a window that seems too wide would let a repeat come too late.
        for age in &self.window.ages()[1..] {
            bytes.put_u8(
                age.map_or(u8::MAX, |age| (COMMIT_AGE.code(age.as_secs_f64()) + 1e-4) as u8),
            );
        }
        bytes.put_u16(
            waiting_since.map_or(u16::MAX, |since| WAIT.code(f64::from(at) - since).round() as u16),
        );
        let recent = pauses.known.iter().filter(|pause| self.at - pause.ended < 360.0 * DAY);
        let codes = recent.map(|pause| {
            let ended = (pause.ended.min(at.into()) / PAUSE_TICK).round() as u64 % (1 << 20);
            (ended as u32) << 12 | PAUSE.code(pause.length()).round() as u32
        });
        codes.chain([0; 8]).take(8).for_each(|code| bytes.put_u32(code));
        bytes.extend(
            [slow.longest[0], slow.longest[1], slow.overrun].map(|it| BATCH.code(it).round() as u8),
        );
        bytes.put_u8(pauses.since_long_run << 6 | (pauses.run / RUN_TICK).min(63.0) as u8);
        let Memory { has_learned, is_new, is_stalled, is_past_log_end, .. } = self.memory;
        let flags = [has_learned, is_new, is_stalled, is_past_log_end, self.is_fork];
        let flags = flags.into_iter().fold(0, |bits, flag| bits << 1 | u64::from(flag));
        bytes.put_uint(flags << 19 | u64::from(self.glob.0), 3);
        if let Some(Skipped { records, is_certain, reported_until }) = *skipped {
            bytes.put_u32(records.try_into().unwrap_or(u32::MAX));
            let began = ((reported_until - DAY).min(at.into()) / 60.0).round() as u64 % (1 << 15);
            bytes.put_u16(u16::from(is_certain) << 15 | began as u16);
        }
        bytes
    }

    pub fn decode(version: &str, bytes: &[u8]) -> Option<Self> {
        match (version, bytes.len()) {
            ("1", V1_BYTES) => Some(Self::decode_v1(bytes)),
            ("2", V2_BYTES | V2_BYTES_WITH_SKIP) => Some(Self::decode_v2(bytes)),
            _ => None,
        }
    }

    fn decode_v2(mut bytes: &[u8]) -> Self {
        let at = f64::from(bytes.get_u32());
        let age = |code| (code != u8::MAX).then(|| COMMIT_AGE.seconds(code));
        let window = Window::after_commit(|| age(bytes.get_u8()).map(length_of));
        let waiting_since = Some(bytes.get_u16())
            .filter(|code| *code != u16::MAX)
            .map(|code| at - WAIT.seconds(code));
        let codes = [(); 8].map(|()| bytes.get_u32());
        let known = codes.into_iter().filter(|code| *code != 0).map(|code| {
            let ended = time_before(at, code >> 12, PAUSE_TICK, 20);
            Pause { began: ended - PAUSE.seconds(code & 0xfff), ended }
        });
        let mut known = Vec::from_iter(known);
        known.sort_by(|a, b| a.ended.total_cmp(&b.ended));
        let [first, second, overrun] = [(); 3].map(|()| BATCH.seconds(bytes.get_u8()));
        let (run, tail) = (bytes.get_u8(), bytes.get_uint(3) as u32);
        let [has_learned, is_new, is_stalled, is_past_log_end, is_fork] =
            [23, 22, 21, 20, 19].map(|bit| tail >> bit & 1 == 1);
        let skipped = bytes.has_remaining().then(|| {
            let (records, code) = (bytes.get_u32().into(), u32::from(bytes.get_u16()));
            let reported_until = time_before(at, code & 0x7fff, 60.0, 15) + DAY;
            Skipped { records, is_certain: code >> 15 == 1, reported_until }
        });
        let memory = Memory {
            waiting_since,
            pauses: Pauses { known, run: f64::from(run & 63) * RUN_TICK, since_long_run: run >> 6 },
            slow: SlowBatches { longest: [first, second], overrun },
            has_learned,
            is_new,
            is_stalled,
            is_past_log_end,
            skipped,
        };
        Self { at, window, memory, glob: GlobTag(tail & ((1 << 19) - 1)), is_fork, is_gone: false }
    }

    /// Version 1 did not tell a pause from a slow batch. The pauses are learned again from the
    /// checkpoint, so only waits that are short enough for a batch carry over.
    fn decode_v1(mut bytes: &[u8]) -> Self {
        let at = bytes.get_uint(5) as f64;
        let mut next = || Some(bytes.get_uint(3)).filter(|it| *it != 0xff_ffff).map(|it| it as f64);
        let window = Window::after_commit(|| next().map(length_of));
        let waiting_since = next().map(|waited| at - waited);
        let [first, second, overrun] =
            [(); 3].map(|()| next().filter(|it| *it < HOUR / 2.0).unwrap_or_default());
        let slow = SlowBatches { longest: [first.max(second), second], overrun };
        let memory = Memory { waiting_since, slow, ..Memory::default() };
        Self { at, window, memory, ..Self::default() }
    }
}

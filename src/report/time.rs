//! Moments as Kafka counts them.

use std::fmt;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::{Serialize, Serializer};

/// The last moment that RFC 3339 can spell.
const END_OF_YEAR_9999: i64 = 253_402_300_799_999;

/// Milliseconds since 1970. It is spelled in RFC 3339.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Millis(pub i64);

impl Millis {
    pub fn now() -> Self {
        crate::clock::wall().into()
    }

    pub fn ago(time: Duration) -> Self {
        Self(Self::now().0 - time.as_millis() as i64)
    }

    pub fn of(seconds: f64) -> Self {
        Self((seconds * 1000.0).round() as i64)
    }

    /// Never negative, since `earlier` is often by another machine's clock.
    pub fn seconds_since(self, earlier: Self) -> f64 {
        self.0.saturating_sub(earlier.0).max(0) as f64 / 1000.0
    }

    pub fn as_seconds(self) -> f64 {
        self.seconds_since(Self(0))
    }
}

impl From<SystemTime> for Millis {
    fn from(time: SystemTime) -> Self {
        let millis = time.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis();
        Self(millis.min(END_OF_YEAR_9999 as u128) as i64)
    }
}

impl fmt::Display for Millis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let time = UNIX_EPOCH + Duration::from_millis(self.0.clamp(0, END_OF_YEAR_9999) as u64);
        humantime::format_rfc3339_millis(time).fmt(f)
    }
}

impl Serialize for Millis {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

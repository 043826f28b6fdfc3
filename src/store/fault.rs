//! Why a store call failed, in words that hold no secret and stay the same from poll to poll.

use std::time::Duration;

use super::Location;
use crate::problem::{Problem, Reason};

/// A `Problem` that does not know its location yet.
#[derive(Clone, Debug, PartialEq, Eq, derive_more::Display, derive_more::Error)]
#[display("{why}")]
pub struct Fault {
    pub reason: Reason,
    pub why: String,
    pub next: String,
}

impl Fault {
    pub fn unavailable(why: impl Into<String>, next: impl Into<String>) -> Self {
        Self { reason: Reason::StoreUnavailable, why: why.into(), next: next.into() }
    }

    pub fn denied(why: impl Into<String>, next: impl Into<String>) -> Self {
        Self { reason: Reason::StoreDenied, ..Self::unavailable(why, next) }
    }

    pub fn misconfigured(why: impl Into<String>, next: impl Into<String>) -> Self {
        Self { reason: Reason::Configuration, ..Self::unavailable(why, next) }
    }

    pub fn file_for_folder() -> Self {
        Self::misshapen("a file stands where a folder should be")
    }

    pub fn folder_for_file() -> Self {
        Self::misshapen("it is a folder, not a file")
    }

    /// The store works, but what it holds cannot be part of a checkpoint.
    pub fn misshapen(why: impl Into<String>) -> Self {
        let next = "Check that the location is the job's checkpointLocation";
        Self { reason: Reason::CheckpointInvalid, ..Self::unavailable(why, next) }
    }

    pub fn at(&self, location: &Location) -> Problem {
        Problem::new(self.reason, format!("cannot read {location}: {self}"), &self.next)
    }

    pub fn no_https_client(error: &AnyError) -> Self {
        Self::misconfigured(
            format!("no HTTPS client could be made: {}", root_cause(error)),
            "Install the system's CA certificates, or point SSL_CERT_FILE to a bundle",
        )
    }

    /// An HTTP request to `host` got no answer.
    pub fn unreachable(host: &str, error: &AnyError) -> Self {
        let cause = root_cause(error);
        if !cause.contains("certificate") {
            return Self::unavailable(
                format!("{host} cannot be reached: {cause}"),
                "Check the network, HTTPS_PROXY, and `endpoint` in the [stores.NAME] table",
            );
        }
        // The rest holds the present time, which would make the message differ at every poll.
        let cause = cause.split(": verification time").next().unwrap_or_default();
        Self::unavailable(
            format!("{host} is not trusted: {cause}"),
            "Check the host name, and for a private CA point SSL_CERT_FILE to its certificate",
        )
    }

    pub fn timed_out(timeout: Duration) -> Self {
        Self::unavailable(
            format!("no answer within {}", humantime::format_duration(timeout)),
            "Check the store, or the mount. If it is only slow or busy, raise `timeout` or \
             `concurrency` in a [stores.NAME] table",
        )
    }
}

impl From<Fault> for object_store::Error {
    fn from(fault: Fault) -> Self {
        Self::Generic { store: "checkpoint store", source: Box::new(fault) }
    }
}

pub type AnyError = dyn std::error::Error + 'static;

/// The error itself, then each of its causes.
pub fn causes(error: &AnyError) -> impl Iterator<Item = &AnyError> {
    std::iter::successors(Some(error), |error| error.source())
}

pub fn find_cause<T: std::error::Error + 'static>(error: &AnyError) -> Option<&T> {
    causes(error).find_map(|cause| cause.downcast_ref())
}

/// The first line of the innermost cause, which is where URLs and timings are left behind.
fn root_cause(error: &AnyError) -> String {
    let cause = causes(error).last().unwrap_or(error).to_string();
    cause.lines().next().unwrap_or_default().to_owned()
}

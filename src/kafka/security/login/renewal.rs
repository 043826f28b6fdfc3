//! The one path by which tokens and tickets are fetched, and when.

use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use tracing::subscriber::NoSubscriber;

use super::{Login, Token, kerberos};
use crate::problem::{Problem, Reason};

/// Shorter than a call to Kafka may take, so that a silent endpoint is named as the cause.
const DEADLINE: Duration = Duration::from_secs(8);
const FIRST_RETRY: Duration = Duration::from_secs(1);
const LONGEST_RETRY: Duration = Duration::from_secs(30);

pub enum Renewed {
    Token(Token),
    Ticket,
}

/// Times are on the wall clock, as expiry is, so that a suspended machine renews when it wakes.
#[derive(Default)]
pub struct Renewal {
    /// When the last attempt was made, and how long to wait after it.
    last: Option<(SystemTime, Duration)>,
    valid_until: Option<SystemTime>,
    failures: u32,
}

impl Renewal {
    pub fn is_due(&self, now: SystemTime) -> bool {
        self.last.is_none_or(|(at, wait)| now.duration_since(at).map_or(true, |past| past >= wait))
    }

    /// Renews after four fifths of the lifetime, as Java does.
    pub fn succeeded(&mut self, now: SystemTime, valid_until: SystemTime) {
        let wait = valid_until.duration_since(now).unwrap_or_default().mul_f64(0.8);
        *self = Self {
            last: Some((now, wait.max(FIRST_RETRY))),
            valid_until: Some(valid_until),
            failures: 0,
        };
    }

    pub fn failed(&mut self, now: SystemTime) {
        self.last = Some((now, (FIRST_RETRY * (1 << self.failures.min(8))).min(LONGEST_RETRY)));
        self.failures = self.failures.saturating_add(1);
    }

    pub fn is_failing(&self) -> bool {
        self.failures > 0
    }

    /// Whether what was fetched last can still be used.
    pub fn is_valid(&self, now: SystemTime) -> bool {
        self.valid_until.is_some_and(|until| now < until)
    }
}

impl Login {
    pub fn needs_renewal(&self) -> bool {
        match self {
            Self::Password { .. } => false,
            Self::Oidc(_) | Self::Google(_) | Self::MskIam(_) => true,
            Self::Kerberos(kerberos) => kerberos.renews(),
        }
    }

    /// Whether the cache has a ticket to log in with, whatever became of the last renewal.
    pub fn has_ticket(&self) -> bool {
        matches!(self, Self::Kerberos(_)) && kerberos::cache_owner().is_some()
    }

    /// Blocks until there is a new token or ticket, and says until when it can be relied on.
    pub fn renew(&self) -> Result<(Renewed, SystemTime), Problem> {
        let of_token = |token: Token| {
            let expires_at = token.expires_at;
            (Renewed::Token(token), expires_at)
        };
        match self {
            Self::Oidc(oidc) => wait_for(&oidc.place(), oidc.fetch()).map(of_token),
            Self::Google(google) => wait_for(&google.place(), google.fetch()).map(of_token),
            Self::MskIam(msk) => {
                wait_for("the source of AWS credentials", msk.fetch()).map(of_token)
            }
            Self::Kerberos(kerberos) => {
                // Every client shares the process's one ticket cache.
                static CACHE: Mutex<()> = Mutex::new(());
                let _alone = CACHE.lock();
                wait_for("the KDC", kerberos.renew()).map(|until| (Renewed::Ticket, until))
            }
            Self::Password { .. } => unreachable!("a password needs no renewal"),
        }
    }
}

fn wait_for<T>(peer: &str, work: impl Future<Output = Result<T, Problem>>) -> Result<T, Problem> {
    let failure = |what, next| Problem::new(Reason::KafkaLogin, what, next);
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(|error| {
            failure(format!("cannot start to log in: {error}"), "Check the limit on open files")
        })?;
    // HTTP and AWS libraries trace their requests, credentials included.
    let outcome = tracing::subscriber::with_default(NoSubscriber::new(), || {
        runtime.block_on(async { tokio::time::timeout(DEADLINE, work).await })
    });
    // A name lookup that hangs would hold up a plain drop.
    runtime.shutdown_background();
    outcome.unwrap_or_else(|_| {
        let what = format!("{peer} did not answer in {} s", DEADLINE.as_secs());
        Err(failure(what, "Check that it is running, and that this machine can reach it"))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(seconds: u64) -> SystemTime {
        SystemTime::UNIX_EPOCH + Duration::from_secs(seconds)
    }

    #[test]
    fn a_token_is_renewed_before_it_expires_and_outlives_a_failed_renewal() {
        let mut renewal = Renewal::default();
        assert!(renewal.is_due(at(0)) && !renewal.is_valid(at(0)));
        renewal.succeeded(at(0), at(100));
        assert!(!renewal.is_due(at(79)) && renewal.is_due(at(80)));
        renewal.failed(at(80));
        assert!(renewal.is_valid(at(99)) && !renewal.is_valid(at(100)));
    }

    #[test]
    fn retries_back_off_to_a_limit() {
        let mut renewal = Renewal::default();
        let mut attempts = Vec::new();
        for second in 0..100 {
            if renewal.is_due(at(second)) {
                renewal.failed(at(second));
                attempts.push(second);
            }
        }
        assert_eq!(attempts, [0, 1, 3, 7, 15, 31, 61, 91]);
    }

    #[test]
    fn a_clock_that_is_set_back_does_not_put_off_the_renewal() {
        let mut renewal = Renewal::default();
        renewal.succeeded(at(1000), at(1100));
        assert!(renewal.is_due(at(10)));
    }
}

//! When a token, a key or a ticket is fetched again, and the cache that keeps one until then.

use std::time::{Duration, SystemTime};

use tokio::sync::Mutex;

/// How long a credential is used if nothing says when it expires.
pub const ASSUMED_LIFETIME: Duration = Duration::from_secs(300);
/// No credential is used for longer, whatever it claims.
pub const LONGEST_LIFETIME: Duration = Duration::from_hours(24);

const FIRST_RETRY: Duration = Duration::from_secs(1);
const LONGEST_RETRY: Duration = Duration::from_secs(30);
/// If a credential is refused sooner than this after it was fetched, a new one would be refused too.
const TOO_NEW_TO_REPLACE: Duration = Duration::from_secs(5);

/// Times are on the wall clock, as expiry is, so that a suspended machine renews when it wakes.
#[derive(Debug, Default)]
pub struct Renewal {
    /// When the last attempt was made, and how long to wait after it.
    last: Option<(SystemTime, Duration)>,
    valid_until: Option<SystemTime>,
    failures: u32,
}

impl Renewal {
    pub fn is_due(&self, now: SystemTime) -> bool {
        self.last.is_none_or(|(at, wait)| has_passed(wait, at, now))
    }

    /// Renews after four fifths of the lifetime, as Java does. A credential without an end is
    /// read again now and then, since its file may be rotated.
    pub fn succeeded(&mut self, now: SystemTime, end: Option<SystemTime>) {
        let left = end.map(|end| end.duration_since(now).unwrap_or_default().min(LONGEST_LIFETIME));
        let wait = left.map_or(ASSUMED_LIFETIME, |left| left.mul_f64(0.8));
        *self = Self {
            last: Some((now, wait.max(FIRST_RETRY))),
            valid_until: Some(now + left.unwrap_or(LONGEST_LIFETIME)),
            failures: 0,
        };
    }

    /// One attempt falls on the old credential's end, so that the issuer's outage is known as
    /// the cause before anyone refuses that credential.
    pub fn failed(&mut self, now: SystemTime) {
        let wait = (FIRST_RETRY * (1 << self.failures.min(8))).min(LONGEST_RETRY);
        let left = self.valid_until.and_then(|until| until.duration_since(now).ok());
        self.last = Some((now, left.filter(|left| !left.is_zero()).unwrap_or(wait).min(wait)));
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

/// A clock that was set back counts as time that has passed.
fn has_passed(wait: Duration, since: SystemTime, now: SystemTime) -> bool {
    now.duration_since(since).map_or(true, |past| past >= wait)
}

/// Keeps a store's credential. Kafka's clients need only the `Renewal`, since librdkafka keeps theirs.
#[derive(Debug)]
pub struct Cache<T, E>(Mutex<(Renewal, Option<Result<T, E>>)>);

impl<T: Clone, E: Clone> Cache<T, E> {
    pub fn new() -> Self {
        Self(Mutex::default())
    }

    /// `fetch` gives a credential and its end. Callers that come while it runs wait for its result.
    pub async fn get<F>(&self, fetch: impl FnOnce() -> F) -> Result<T, E>
    where
        F: Future<Output = Result<(T, Option<SystemTime>), E>>,
    {
        let (renewal, kept) = &mut *self.0.lock().await;
        if let Some(outcome) = kept.as_ref().filter(|_| !renewal.is_due(SystemTime::now())) {
            return outcome.clone();
        }
        let fetched = Box::pin(fetch()).await;
        let now = SystemTime::now();
        match &fetched {
            Ok((_, end)) => renewal.succeeded(now, *end),
            Err(_) => renewal.failed(now),
        }
        // An outage of the issuer is no reason to stop while the old credential lasts.
        let old = kept.take().filter(|_| fetched.is_err() && renewal.is_valid(now));
        kept.insert(old.unwrap_or(fetched.map(|(new, _)| new))).clone()
    }

    /// Forgets a credential that was refused, and says whether another try would have a new one.
    pub async fn forget(&self, refused: &T) -> bool
    where
        T: PartialEq,
    {
        let (renewal, kept) = &mut *self.0.lock().await;
        let is_kept = matches!(kept, Some(Ok(kept)) if kept == refused);
        let now = SystemTime::now();
        let is_old = renewal.last.is_some_and(|(at, _)| has_passed(TOO_NEW_TO_REPLACE, at, now));
        if is_kept && is_old {
            (*renewal, *kept) = Default::default();
        }
        !is_kept || is_old
    }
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
        renewal.succeeded(at(0), Some(at(100)));
        assert!(!renewal.is_due(at(79)) && renewal.is_due(at(80)));
        renewal.failed(at(80));
        assert!(renewal.is_valid(at(99)) && !renewal.is_valid(at(100)));
    }

    #[test]
    fn a_key_without_an_end_is_read_again_and_outlives_a_failed_read() {
        let mut renewal = Renewal::default();
        renewal.succeeded(at(0), None);
        assert!(!renewal.is_due(at(299)) && renewal.is_due(at(300)));
        assert!(renewal.is_valid(at(86_399)));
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
    fn one_retry_falls_on_the_old_tokens_end() {
        let mut renewal = Renewal::default();
        renewal.succeeded(at(0), Some(at(10)));
        let attempts = (0..20).filter(|&second| {
            renewal.is_due(at(second)).then(|| renewal.failed(at(second))).is_some()
        });
        assert_eq!(attempts.collect::<Vec<_>>(), [8, 9, 10, 14]);
    }

    #[test]
    fn a_clock_that_is_set_back_does_not_put_off_the_renewal() {
        let mut renewal = Renewal::default();
        renewal.succeeded(at(1000), Some(at(1100)));
        assert!(renewal.is_due(at(10)));
    }

    type Words = Cache<&'static str, &'static str>;

    /// What a caller gets while the issuer would answer with `issued`, which lasts 1,000 s.
    async fn get(
        cache: &Words,
        issued: Result<&'static str, &'static str>,
    ) -> Result<&'static str, &'static str> {
        let end = SystemTime::now() + Duration::from_secs(1000);
        cache.get(|| async { issued.map(|token| (token, Some(end))) }).await
    }

    async fn age(cache: &Words, seconds: u64) {
        let renewal = &mut cache.0.lock().await.0;
        let last = renewal.last.as_mut().map(|(at, _)| at);
        for time in last.into_iter().chain(&mut renewal.valid_until) {
            *time -= Duration::from_secs(seconds);
        }
    }

    #[tokio::test]
    async fn the_cache_serves_the_old_token_through_an_outage_and_then_the_failure() {
        let cache = Words::new();
        assert_eq!(get(&cache, Ok("first")).await, Ok("first"));
        assert_eq!(get(&cache, Ok("early")).await, Ok("first"));
        age(&cache, 900).await;
        assert_eq!(get(&cache, Err("down")).await, Ok("first"));
        age(&cache, 100).await;
        assert_eq!(get(&cache, Err("down")).await, Err("down"));
        assert_eq!(get(&cache, Ok("early")).await, Err("down"));
        age(&cache, 30).await;
        assert_eq!(get(&cache, Ok("second")).await, Ok("second"));
    }

    #[tokio::test]
    async fn a_refused_token_is_replaced_unless_it_is_new() {
        let cache = Words::new();
        get(&cache, Ok("first")).await.unwrap();
        assert!(!cache.forget(&"first").await);
        age(&cache, 5).await;
        assert!(cache.forget(&"first").await);
        assert_eq!(get(&cache, Ok("second")).await, Ok("second"));
        assert!(cache.forget(&"first").await);
        assert_eq!(get(&cache, Ok("third")).await, Ok("second"));
    }
}

//! Keeps each query's newest snapshot, and wakes whoever it concerns.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio::time::Instant;

use super::snapshot::{RunState, Snapshot};
use crate::config::Listener;

/// Listeners resend four times as often.
const LIVE_FOR: Duration = Duration::from_secs(60);
/// At the limit, a query that has been silent this long makes room for a new one.
const EVICTABLE_AFTER: Duration = Duration::from_secs(3600);

#[derive(Debug, PartialEq, derive_more::Display)]
pub enum Refusal {
    #[display("this route is off: set listener.token")]
    Off,
    #[display("the token is missing or wrong")]
    WrongToken,
    #[display("{_0} queries report already: raise listener.max_queries")]
    TooManyQueries(usize),
}

#[derive(Default)]
pub struct Inbox {
    contents: Mutex<Contents>,
    unknown_queries: watch::Sender<()>,
}

#[derive(Default)]
struct Contents {
    settings: Option<Listener>,
    queries: BTreeMap<String, Entry>,
    subscribers: HashMap<String, Vec<Subscriber>>,
}

struct Entry {
    snapshot: Arc<Snapshot>,
    first_heard: Instant,
    last_heard: Instant,
}

struct Subscriber {
    wake: Arc<Notify>,
    reads_checkpoint: bool,
}

/// A reported query whose checkpoint no task reads.
#[derive(Clone, Debug, PartialEq)]
pub struct Unwatched {
    pub query_id: String,
    pub name: String,
    pub is_live: bool,
    pub first_heard: Instant,
}

impl Entry {
    fn is_live(&self) -> bool {
        self.snapshot.state == RunState::Running && self.last_heard.elapsed() < LIVE_FOR
    }
}

impl Inbox {
    pub fn configure(&self, settings: Option<&Listener>) {
        let mut contents = self.contents.lock();
        contents.settings = settings.cloned();
        if settings.is_none() {
            contents.queries.clear();
        }
    }

    pub fn is_open(&self) -> bool {
        self.contents.lock().settings.is_some()
    }

    pub fn admit(&self, token: &[u8]) -> Result<(), Refusal> {
        let expected = self.contents.lock().settings.as_ref().ok_or(Refusal::Off)?.token.clone();
        // Digests have one length, and are compared in constant time.
        let [given, expected] = [token, expected.expose().as_bytes()].map(openssl::sha::sha256);
        if openssl::memcmp::eq(&given, &expected) { Ok(()) } else { Err(Refusal::WrongToken) }
    }

    pub fn accept(&self, snapshot: Snapshot) -> Result<(), Refusal> {
        let Contents { settings, queries, subscribers } = &mut *self.contents.lock();
        let limit = settings.as_ref().ok_or(Refusal::Off)?.max_queries;
        let (id, now) = (snapshot.query_id.clone(), Instant::now());
        match queries.get_mut(&id) {
            Some(entry) if snapshot.is_from_run_before(&entry.snapshot) => return Ok(()),
            Some(entry) => {
                entry.last_heard = now;
                let updated = entry.snapshot.updated_with(snapshot);
                if updated == *entry.snapshot {
                    return Ok(());
                }
                entry.snapshot = Arc::new(updated);
            }
            None => {
                if queries.len() >= limit {
                    let quietest = queries.iter().min_by_key(|(_, entry)| entry.last_heard);
                    let quietest =
                        quietest.filter(|(_, entry)| now >= entry.last_heard + EVICTABLE_AFTER);
                    let quietest = quietest.ok_or(Refusal::TooManyQueries(limit))?.0.clone();
                    queries.remove(&quietest);
                }
                queries.insert(
                    id.clone(),
                    Entry { snapshot: Arc::new(snapshot), first_heard: now, last_heard: now },
                );
                if !subscribers.contains_key(&id) {
                    self.unknown_queries.send_replace(());
                }
            }
        }
        subscribers.get(&id).into_iter().flatten().for_each(|it| it.wake.notify_one());
        Ok(())
    }

    /// Changes when a query reports that no task knows: its checkpoint may just have appeared.
    pub fn unknown_queries(&self) -> watch::Receiver<()> {
        self.unknown_queries.subscribe()
    }

    /// Those that have had `grace` for their checkpoint to be found. Also forgets retired ones.
    pub fn unwatched(&self, grace: Duration) -> Vec<Unwatched> {
        let Contents { settings, queries, subscribers } = &mut *self.contents.lock();
        let Some(settings) = settings else { return Vec::new() };
        queries.retain(|_, entry| entry.last_heard.elapsed() < settings.retire_after);
        let is_watched = |id: &String| {
            subscribers.get(id).is_some_and(|all| all.iter().any(|one| one.reads_checkpoint))
        };
        let unwatched = queries
            .iter()
            .filter(|(id, entry)| !is_watched(id) && entry.first_heard.elapsed() >= grace);
        let unwatched = unwatched.map(|(id, entry)| Unwatched {
            query_id: id.clone(),
            name: entry.snapshot.name.as_ref().unwrap_or(id).clone(),
            is_live: entry.is_live(),
            first_heard: entry.first_heard,
        });
        unwatched.collect()
    }

    pub fn subscribe(
        self: &Arc<Self>,
        query_id: &str,
        reads_checkpoint: bool,
    ) -> Box<Subscription> {
        let wake = Arc::new(Notify::new());
        let subscriber = Subscriber { wake: wake.clone(), reads_checkpoint };
        self.contents.lock().subscribers.entry(query_id.into()).or_default().push(subscriber);
        Box::new(Subscription { inbox: self.clone(), query_id: query_id.into(), wake })
    }
}

/// One task's view of one query's snapshots.
pub struct Subscription {
    inbox: Arc<Inbox>,
    pub query_id: String,
    wake: Arc<Notify>,
}

impl Subscription {
    pub async fn changed(&self) {
        self.wake.notified().await;
    }

    /// The newest snapshot, and whether its query is known to be running.
    pub fn newest(&self) -> Option<(Arc<Snapshot>, bool)> {
        let contents = self.inbox.contents.lock();
        contents.queries.get(&self.query_id).map(|entry| (entry.snapshot.clone(), entry.is_live()))
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        let subscribers = &mut self.inbox.contents.lock().subscribers;
        if let Some(all) = subscribers.get_mut(&self.query_id) {
            all.retain(|one| !Arc::ptr_eq(&one.wake, &self.wake));
            if all.is_empty() {
                subscribers.remove(&self.query_id);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::super::snapshot::tests::snapshot;
    use super::*;
    use crate::secret::Secret;

    fn inbox() -> Arc<Inbox> {
        let inbox = Arc::<Inbox>::default();
        let (token, retire_after) = (Secret::new("right"), Duration::from_secs(86_400));
        inbox.configure(Some(&Listener { token, max_queries: 2, unwatched: None, retire_after }));
        inbox
    }

    fn unwatched(inbox: &Inbox) -> Vec<String> {
        inbox.unwatched(Duration::ZERO).into_iter().map(|query| query.query_id).collect()
    }

    #[test]
    fn only_the_configured_token_is_admitted() {
        assert_eq!(Inbox::default().admit(b""), Err(Refusal::Off));
        assert_eq!(inbox().admit(b"righ"), Err(Refusal::WrongToken));
        assert_eq!(inbox().admit(b"right"), Ok(()));
    }

    #[tokio::test(start_paused = true)]
    async fn at_the_limit_known_queries_go_on_and_only_a_long_silent_one_makes_room() {
        let inbox = inbox();
        let report = |id| inbox.accept(snapshot(id, 1, 1, None));
        assert_eq!(
            [report("a"), report("b"), report("c"), report("a")],
            [Ok(()), Ok(()), Err(Refusal::TooManyQueries(2)), Ok(())]
        );
        tokio::time::advance(EVICTABLE_AFTER).await;
        assert_eq!([report("a"), report("c")], [Ok(()), Ok(())]);
        assert_eq!(unwatched(&inbox), ["a", "c"]);
    }

    #[tokio::test]
    async fn a_task_that_reads_the_checkpoint_is_woken_by_news_alone() {
        let inbox = inbox();
        let subscription = inbox.subscribe("a", true);
        let woken = [1, 1, 2].map(|step| {
            inbox.accept(snapshot("a", 1, step, Some(step))).unwrap();
            subscription.changed().now_or_never().is_some()
        });
        assert_eq!(woken, [true, false, true]);
        assert!(unwatched(&inbox).is_empty());
        drop(subscription);
        assert_eq!(unwatched(&inbox), ["a"]);
    }
}

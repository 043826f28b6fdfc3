//! What keeps thousands of tasks cheap: they start in turns, and wake together.

use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout};

use crate::clock::{self, between};

/// Enough to keep a store and the brokers busy.
const STARTING_AT_ONCE: usize = 128;
/// More than one root can take, so that a frozen mount holds back no other.
const STARTING_IN_ONE_STORE: usize = STARTING_AT_ONCE + 64;
/// A task that waits for a dead broker holds up the others for no longer than this.
const LONGEST_TURN: Duration = Duration::from_secs(1);

/// With a longer tick, more idle tasks would wake at once, and new batches would queue behind them.
const TICK: Duration = Duration::from_millis(100);
/// A shorter pause is kept exactly, since pacing may depend on it.
const SHORTEST_ROUNDED_PAUSE: Duration = Duration::from_secs(2);

const STAGGER_PER_TASK: Duration = Duration::from_millis(3);
/// With a sample and a poll of 5 s each, a batch after an idle spell is still committed within 15 s.
const LONGEST_STAGGER: Duration = Duration::from_secs(3);

/// A first round takes more memory than a task ever needs again, so few run at once.
#[derive(Clone)]
pub struct Gate {
    root: Arc<Semaphore>,
    store: Arc<Semaphore>,
}

/// What the gates of one store's roots share.
pub struct StoreGate(Arc<Semaphore>);

impl Default for StoreGate {
    fn default() -> Self {
        Self(Arc::new(Semaphore::new(STARTING_IN_ONE_STORE)))
    }
}

impl StoreGate {
    pub fn for_root(&self) -> Gate {
        Gate { root: Arc::new(Semaphore::new(STARTING_AT_ONCE)), store: self.0.clone() }
    }
}

impl Default for Gate {
    fn default() -> Self {
        StoreGate::default().for_root()
    }
}

impl Gate {
    pub async fn pass<F: Future>(&self, start: impl FnOnce() -> F) -> F::Output {
        let turn = (self.root.acquire().await, self.store.acquire().await);
        // Boxed, so that a task does not carry the room for it for life.
        let mut work = Box::pin(start());
        if let Ok(outcome) = timeout(LONGEST_TURN, &mut work).await {
            return outcome;
        }
        drop(turn);
        work.await
    }
}

/// How long a task that new records have woken waits before it looks. One sample can wake thousands,
/// and their requests would hold up the commits of new batches.
pub fn stagger(task_count: usize) -> Duration {
    STAGGER_PER_TASK.mul_f64(task_count as f64).min(LONGEST_STAGGER).mul_f64(fastrand::f64())
}

/// When a pause that begins now ends. Waking a thread costs more than an idle task's whole round,
/// so long pauses end on a common tick.
pub fn end_of(pause: Duration) -> Instant {
    let now = clock::now();
    if pause < SHORTEST_ROUNDED_PAUSE {
        return now.instant + pause;
    }
    let past_tick = between(UNIX_EPOCH, now.steady + pause).as_nanos() % TICK.as_nanos();
    now.instant + pause + (TICK - Duration::from_nanos(past_tick as u64))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use futures::future::join_all;
    use tokio::time::sleep;

    use super::*;

    /// How long a task that hangs waits at each of these gates.
    async fn waits(gates: &[Gate]) -> Vec<Duration> {
        let opened = Instant::now();
        let starts = gates.iter().map(|gate| {
            gate.pass(async || {
                let waited = opened.elapsed();
                sleep(Duration::from_secs(60)).await;
                waited
            })
        });
        // Otherwise tokio's fairness would reorder so many.
        tokio::task::unconstrained(join_all(starts)).await
    }

    #[tokio::test(start_paused = true)]
    async fn tasks_that_hang_delay_the_next_by_one_turn_and_another_root_not_at_all() {
        let store = StoreGate::default();
        let mut gates = vec![store.for_root(); STARTING_AT_ONCE + 1];
        gates.push(store.for_root());
        let waits = waits(&gates).await;
        assert_eq!(waits[STARTING_AT_ONCE - 1..], [Duration::ZERO, LONGEST_TURN, Duration::ZERO]);
    }

    #[tokio::test(start_paused = true)]
    async fn many_small_roots_start_in_turns_too() {
        let store = StoreGate::default();
        let gates = Vec::from_iter((0..=STARTING_IN_ONE_STORE).map(|_| store.for_root()));
        assert_eq!(
            waits(&gates).await[STARTING_IN_ONE_STORE - 1..],
            [Duration::ZERO, LONGEST_TURN]
        );
    }

    #[tokio::test(start_paused = true)]
    async fn long_pauses_share_ticks_and_none_ends_early() {
        let now = Instant::now();
        let pauses = (5000..6000).map(Duration::from_millis);
        assert!(pauses.clone().all(|it| (it..=it + TICK).contains(&(end_of(it) - now))));
        assert!(BTreeSet::from_iter(pauses.map(end_of)).len() <= 11);
        assert_eq!(end_of(Duration::from_millis(1234)) - now, Duration::from_millis(1234));
    }
}

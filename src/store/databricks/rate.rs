//! Spaces out the requests to one workspace, and pauses them all when it asks for that.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};

/// No `Retry-After`, however wrong, silences a workspace for longer.
const LONGEST_PAUSE: Duration = Duration::from_secs(600);
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub struct Rate {
    spacing: Duration,
    schedule: Mutex<Schedule>,
    /// Makes waiting requests go in the order in which they came.
    queue: tokio::sync::Mutex<()>,
}

#[derive(Debug)]
struct Schedule {
    next_turn: Instant,
    paused_until: Instant,
    /// Every request since this time has had to wait for its turn.
    crowded_since: Instant,
    /// The pause for a refusal that names none. It doubles until a request gets through.
    own_pause: Duration,
}

/// The workspace asked for a pause that is too long to wait out.
#[derive(Debug, PartialEq)]
pub struct Paused;

impl Rate {
    pub fn new(per_second: u32) -> Self {
        let now = Instant::now();
        let schedule = Schedule {
            next_turn: now,
            paused_until: now,
            crowded_since: now,
            own_pause: SHORTEST_PAUSE,
        };
        Self {
            spacing: Duration::from_secs(1) / per_second,
            schedule: Mutex::new(schedule),
            queue: Default::default(),
        }
    }

    /// Waits until a request may be sent, but not for a pause that ends after `deadline`. Gives
    /// how long the rate has held back every request.
    pub async fn turn(&self, deadline: Instant) -> Result<Duration, Paused> {
        let _first_in_line = self.queue.lock().await;
        let mut has_waited = false;
        loop {
            let now = Instant::now();
            let start = {
                let mut schedule = self.schedule.lock();
                if schedule.paused_until > now.max(deadline) {
                    return Err(Paused);
                }
                let start = schedule.next_turn.max(schedule.paused_until);
                if start <= now {
                    if !has_waited || schedule.paused_until > schedule.crowded_since {
                        schedule.crowded_since = now;
                    }
                    schedule.next_turn = now + self.spacing;
                    return Ok(now - schedule.crowded_since);
                }
                start
            };
            // A pause may begin meanwhile, so the schedule is read again afterwards.
            sleep_until(start).await;
            has_waited = true;
        }
    }

    /// Holds back every request, since the workspace refused one as too many.
    pub fn pause(&self, retry_after: Option<Duration>) {
        let (mut schedule, now) = (self.schedule.lock(), Instant::now());
        let pause = retry_after.unwrap_or(schedule.own_pause).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
        // Requests that were already under way are refused too, and that is no new refusal.
        if schedule.paused_until <= now {
            schedule.own_pause = (schedule.own_pause * 2).min(Duration::from_secs(60));
        }
        schedule.paused_until = schedule.paused_until.max(now + pause);
    }

    pub fn got_through(&self) {
        self.schedule.lock().own_pause = SHORTEST_PAUSE;
    }
}

#[cfg(test)]
mod tests {
    use futures::future::join_all;

    use super::*;

    fn in_seconds(seconds: u64) -> Instant {
        Instant::now() + Duration::from_secs(seconds)
    }

    /// The seconds until the next turn.
    async fn wait(rate: &Rate) -> u64 {
        let start = Instant::now();
        rate.turn(in_seconds(3600)).await.unwrap();
        start.elapsed().as_secs()
    }

    #[tokio::test(start_paused = true)]
    async fn a_crowd_goes_at_the_rate_and_a_quiet_time_saves_up_nothing() {
        let rate = Rate::new(10);
        tokio::time::advance(Duration::from_secs(60)).await;
        let start = Instant::now();
        let crowded = join_all((0..101).map(|_| rate.turn(in_seconds(1)))).await;
        assert_eq!(start.elapsed().as_secs(), 10);
        assert_eq!(crowded.last(), Some(&Ok(start.elapsed())));
        tokio::time::advance(Duration::from_secs(1)).await;
        assert_eq!(rate.turn(in_seconds(1)).await, Ok(Duration::ZERO));
    }

    #[tokio::test(start_paused = true)]
    async fn a_pause_is_waited_out_unless_it_passes_the_deadline() {
        let rate = Rate::new(10);
        rate.pause(Some(Duration::from_secs(30)));
        assert_eq!(rate.turn(in_seconds(10)).await, Err(Paused));
        assert_eq!(wait(&rate).await, 30);
        rate.pause(Some(Duration::MAX));
        assert_eq!(wait(&rate).await, 600);
    }

    #[tokio::test(start_paused = true)]
    async fn without_retry_after_the_pause_doubles_until_a_request_gets_through() {
        let rate = Rate::new(10);
        for expected in [1, 2, 4, 8, 16, 32, 60, 60] {
            rate.pause(None);
            assert_eq!(wait(&rate).await, expected);
        }
        rate.got_through();
        rate.pause(None);
        assert_eq!(wait(&rate).await, 1);
    }
}

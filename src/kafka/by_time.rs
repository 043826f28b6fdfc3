//! Lookups by time, which are the only requests of ours that can burden a broker.
//!
//! On a tiered topic, each one is a task for the broker's remote readers. By default those are ten
//! threads with a queue of a hundred, which consumers of old data need too. We may not be allowed
//! to see which topics are tiered, so all get the same care.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use tokio::sync::OnceCell;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use super::api::{Answer, Asked, Question};
use super::bootstrap::Bootstrap;
use super::client::Purpose;
use super::connection::Connection;
use super::describe::describe;
use super::errors;
use super::lookup::{self, Questions};
use crate::offsets::Partition;
use crate::problem::Problem;

/// A broker gets one request at a time, so no more questions than this are open there.
const MOST_OPEN: usize = 20;
/// For questions about old records. It is half of the remote readers, so a consumer finds a free one.
const MOST_OPEN_IF_OLD: usize = 5;

const FIRST_PAUSE: Duration = Duration::from_secs(10);
const LONGEST_PAUSE: Duration = Duration::from_secs(300);

pub struct ByTime {
    bootstrap: Arc<Bootstrap>,
    /// A broker serves nothing else on a connection during a lookup, so they have their own. It
    /// is opened by the first.
    connection: OnceCell<(Arc<Connection>, AbortOnDropHandle<()>)>,
    lanes: Mutex<HashMap<i32, Arc<tokio::sync::Mutex<Lane>>>>,
}

/// The way to one leader. Whoever holds it may send a request.
#[derive(Default)]
struct Lane {
    /// The partitions that this connection has been told are the leader's.
    known: HashSet<Partition>,
    broker_pause: Backoff,
    /// One topic's trouble stops no lookups in the others.
    topic_pauses: HashMap<Arc<str>, Backoff>,
}

#[derive(Default)]
struct Backoff {
    pause: Duration,
    until: Option<Instant>,
}

impl Question {
    /// Whether it is about records that may lie in remote storage, where a lookup is slow and
    /// costs money. Brokers keep the last few minutes on their own disks.
    pub fn is_old(self) -> bool {
        const RECENT: Duration = Duration::from_secs(300);
        let Self::From(time) = self else { return false };
        let now = crate::clock::wall().duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        i128::from(time) < now.saturating_sub(RECENT).as_millis().cast_signed()
    }
}

impl ByTime {
    pub fn new(bootstrap: Arc<Bootstrap>) -> Self {
        Self { bootstrap, connection: OnceCell::new(), lanes: Mutex::default() }
    }

    /// The questions come sorted. One that fails, or that a pause holds back, is left out.
    pub async fn ask(&self, leader: i32, questions: Vec<Asked>) -> Vec<(Asked, Answer)> {
        let lane = self.lanes.lock().entry(leader).or_default().clone();
        let mut answers = Vec::new();
        for mut waiting in lookup::into_requests(questions, MOST_OPEN) {
            while !waiting.is_empty() {
                // Taken anew for each request, so that a long list holds up no short one.
                let mut lane = lane.lock().await;
                if lane.broker_pause.is_on() {
                    return answers;
                }
                let mut request = lane.next_request(&mut waiting);
                // After an election, the first try only shows that our idea of the leader is old.
                for _ in 0..2 {
                    match self.send(&mut lane, leader, &mut request).await {
                        Ok(found) => answers.extend(found),
                        Err(problem) => {
                            lane.known.clear();
                            lane.broker_pause.extend(&format!("at broker {leader}"), &problem);
                            return answers;
                        }
                    }
                }
            }
        }
        answers
    }

    /// Leaves in `request` the questions that are worth another try.
    async fn send(
        &self,
        lane: &mut Lane,
        leader: i32,
        request: &mut Questions,
    ) -> Result<Vec<(Asked, Answer)>, Problem> {
        if request.is_empty() {
            return Ok(Vec::new());
        }
        let open = async || Connection::open(&self.bootstrap, Purpose::ByTime);
        let (connection, _) = self.connection.get_or_try_init(open).await?;
        lane.introduce(connection, leader, request).await?;
        let outcomes = lookup::send(connection, leader, &std::mem::take(request)).await;
        let outcomes = outcomes.map_err(|code| connection.explain_about_topics(code))?;
        lane.broker_pause = Backoff::default();
        let mut answers = Vec::new();
        for ((partition, question), outcome) in outcomes {
            if outcome.is_err() {
                lane.known.remove(&partition);
            }
            match outcome {
                Ok(answer) => answers.push(((partition, question), answer)),
                Err(code) if errors::is_wrong_leader(code) => {
                    request.insert(partition, question);
                }
                Err(code) => {
                    let Partition { topic, index } = partition;
                    let problem = errors::about_topic(code, &topic, index, connection.context());
                    let place = format!("in topic {topic} at broker {leader}");
                    lane.topic_pauses.entry(topic).or_default().extend(&place, &problem);
                }
            }
        }
        Ok(answers)
    }
}

impl Lane {
    fn next_request(&mut self, waiting: &mut Questions) -> Questions {
        // A success does not end a topic's backoff, since its recent records may be readable
        // while its remote ones are not. Only a long time without an error does.
        self.topic_pauses.retain(|_, pause| !pause.is_long_over());
        waiting.retain(|partition, _| {
            !self.topic_pauses.get(&partition.topic).is_some_and(Backoff::is_on)
        });
        let most =
            if waiting.values().any(|it| it.is_old()) { MOST_OPEN_IF_OLD } else { MOST_OPEN };
        std::iter::from_fn(|| waiting.pop_first()).take(most).collect()
    }

    /// librdkafka sends a lookup to the leader that it last heard of, whichever broker we name.
    async fn introduce(
        &mut self,
        connection: &Connection,
        leader: i32,
        request: &Questions,
    ) -> Result<(), Problem> {
        let unknown = request.keys().filter(|partition| !self.known.contains(partition));
        let topics: BTreeSet<_> = unknown.map(|partition| partition.topic.clone()).collect();
        if topics.is_empty() {
            return Ok(());
        }
        let described = describe(connection, &Vec::from_iter(topics), Some(leader)).await?;
        for topic in described.into_values().flatten() {
            let name = Arc::<str>::from(topic.name);
            let led = topic.leaders.into_iter().filter(|(_, led_by)| *led_by == Some(leader));
            self.known.extend(led.map(|(index, _)| Partition::new(name.clone(), index)));
        }
        Ok(())
    }
}

impl Backoff {
    fn is_on(&self) -> bool {
        self.until > Some(Instant::now())
    }

    fn is_long_over(&self) -> bool {
        self.until.is_none_or(|until| until.elapsed() > LONGEST_PAUSE)
    }

    /// The errors of one request count once.
    fn extend(&mut self, place: &str, problem: &Problem) {
        if self.is_on() {
            return;
        }
        if self.until.is_none() {
            let reason = problem.reason.as_str();
            tracing::warn!(
                reason,
                "lookups by time {place} are paused, and lag in time may be unknown: {problem}"
            );
        }
        self.pause = (self.pause * 2).clamp(FIRST_PAUSE, LONGEST_PAUSE);
        self.until = Some(Instant::now() + self.pause);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fail(backoff: &mut Backoff) {
        backoff.extend("here", &errors::unavailable("it failed"));
    }

    #[tokio::test(start_paused = true)]
    async fn the_pause_doubles_with_each_failed_request_up_to_five_minutes() {
        let mut backoff = Backoff::default();
        for seconds in [10, 20, 40, 80, 160, 300, 300] {
            fail(&mut backoff);
            fail(&mut backoff);
            tokio::time::advance(Duration::from_secs(seconds - 1)).await;
            assert!(backoff.is_on());
            tokio::time::advance(Duration::from_secs(1)).await;
            assert!(!backoff.is_on());
        }
    }

    #[test]
    fn a_request_leaves_out_paused_topics_and_is_smaller_if_it_is_about_old_records() {
        let about =
            |topic, time| (0..30).map(move |n| (Partition::new(topic, n), Question::From(time)));
        let mut lane = Lane::default();
        fail(lane.topic_pauses.entry("broken".into()).or_default());
        for (time, most) in [(i64::MAX, 20), (0, 5)] {
            let mut waiting = about("broken", time).chain(about("sound", time)).collect();
            assert_eq!(lane.next_request(&mut waiting), about("sound", time).take(most).collect());
        }
    }
}

//! A seed draws batches, restarts, reloads, rebalances, outages, refused topics and rival writers.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::job::Job;
use super::promises::Promises;
use super::world::{Running, World, for_each_seed, pass};
use crate::offsets::of;
use crate::problem::Reason;
use crate::report::QueryState;

const STEPS: usize = 25;
const MOST_LISTINGS_A_STEP: usize = 400;

const PLAIN: &str = "spark-plain";
const RELEASES: &str = "spark-scorer";
const CLASH: &str = "spark-a.b";

struct Story {
    world: World,
    promises: Promises,
    daemons: Vec<Running>,
    stale_daemon: Option<Running>,
    replicas: usize,
    takes_over: bool,
    reloads: u64,
    /// Reads `orders` and, until it drops it, `refunds`.
    plain: Job,
    reads_refunds: bool,
    /// Two releases that both run. The second lags far behind the first.
    releases: [Job; 2],
    /// Two jobs that get one name. The second comes later.
    clashing: Vec<Job>,
    has_consumer: bool,
}

#[test]
fn the_promises_hold_whatever_a_seed_draws() {
    for_each_seed(12, async |world| Story::begin(world).await.tell().await);
}

impl Story {
    async fn begin(world: World) -> Self {
        ["orders", "refunds", "scores", "clicks"]
            .iter()
            .for_each(|topic| world.kafka.grow(topic, 1));
        world.kafka.produce("scores", &[900]);
        world.store.0.lock().latency = Duration::from_millis(fastrand::u64(1..30));
        let mut story = Self {
            promises: Promises::default(),
            daemons: Vec::new(),
            stale_daemon: None,
            replicas: fastrand::usize(1..=3),
            takes_over: fastrand::bool(),
            reloads: 0,
            plain: world.job("jobs/plain"),
            reads_refunds: true,
            releases: [world.job("releases/v1"), world.job("releases/v2")],
            clashing: vec![world.job("jobs/a/b")],
            has_consumer: false,
            world,
        };
        let owners =
            [(PLAIN, &story.plain), (RELEASES, &story.releases[0]), (CLASH, &story.clashing[0])];
        story.promises.owners = owners.map(|(group, job)| (group.into(), vec![job.tag()])).into();
        if story.takes_over {
            story.world.kafka.commit_as_consumer(PLAIN, &of(&[("orders", 0, 0)]));
        }
        story.run_batches(false);
        (0..story.replicas).for_each(|_| story.start_daemon());
        pass(10).await;
        story
    }

    fn configuration(&self) -> String {
        let replicas = if self.replicas > 1 { "[replicas]\ntopic = 'replicas'" } else { "" };
        format!(
            "[defaults]\nrescan_interval = '{}s'\nstall_after = '2m'\ntake_over = {}\n\
             [queries.jobs]\ncheckpoint = 's3://lake/jobs/**'\n\
             [queries.scorer]\ncheckpoint = 's3://lake/releases/v*'\nnewest_wins = true\n{replicas}",
            5 + self.reloads,
            self.takes_over
        )
    }

    fn start_daemon(&mut self) {
        let daemon = self.world.start(&self.configuration());
        self.promises.taking_over.extend(self.takes_over.then(|| (daemon.id, Instant::now())));
        self.daemons.push(daemon);
    }

    fn run_batches(&mut self, with_second_release: bool) {
        let topics: &[_] = if self.reads_refunds { &["orders", "refunds"] } else { &["orders"] };
        self.world.run_batch(&mut self.plain, topics);
        self.world.run_batch(&mut self.releases[0], &["scores"]);
        self.clashing.iter_mut().for_each(|job| self.world.run_batch(job, &["clicks"]));
        if with_second_release {
            self.run_second_release();
        }
        for job in [&self.plain, &self.releases[0], &self.clashing[0]] {
            self.promises.note_batch(job.tag(), job.batches.last().unwrap());
        }
    }

    fn run_second_release(&mut self) {
        let offset = self.releases[1].batches.len() as i64;
        self.releases[1].finish(&of(&[("scores", 0, offset)]));
    }

    async fn tell(mut self) {
        for _ in 0..STEPS {
            self.draw().await;
            // The releases take turns at having the newest batch.
            self.run_batches(false);
            sleep(Duration::from_millis(fastrand::u64(..8000))).await;
            self.run_second_release();
            sleep(Duration::from_millis(fastrand::u64(..8000))).await;
            self.promises.check(&self.world.kafka.0.lock().journal);
            let (_, lists) = self.world.store.take_requests();
            assert!(lists < MOST_LISTINGS_A_STEP, "a loop without a pause: {lists} listings");
            if self.has_outage() {
                self.promises.note_outage();
            }
            self.check_conflicts_are_real();
        }
        self.heal().await;
    }

    async fn draw(&mut self) {
        let (any_daemon, kafka) = (fastrand::usize(..self.daemons.len()), self.world.kafka.clone());
        match fastrand::u8(..14) {
            0 => {
                self.daemons.remove(any_daemon).stop().await;
                self.start_daemon();
            }
            1 => {
                drop(self.daemons.remove(any_daemon));
                pass(1).await;
                self.start_daemon();
            }
            2 => {
                self.reloads += 1;
                self.daemons[any_daemon].reload(&self.configuration()).await;
            }
            3 => self.world.coordinator.rebalance(Duration::from_millis(500)),
            4 => kafka.0.lock().is_down = fastrand::bool(),
            5 => {
                self.world.store.0.lock().unavailable = Vec::from_iter(
                    fastrand::choice(["jobs", "releases/v1", "nothing"]).map(Into::into),
                )
            }
            6 => {
                kafka.0.lock().denied =
                    fastrand::choice(["refunds", "nothing"]).into_iter().map(Into::into).collect()
            }
            7 => self.reads_refunds = false,
            8 if self.plain.batches.len() > 3 && self.stale_daemon.is_none() => {
                (0..2).for_each(|_| self.plain.rewind());
                // An outage may keep the daemon from seeing it for a long time.
                self.promises
                    .may_step_back
                    .insert(PLAIN.into(), Instant::now() + Duration::from_secs(3600));
                pass(10).await;
            }
            9 if self.clashing.len() == 1 && !kafka.held(CLASH).is_empty() => {
                self.clashing.push(self.world.job("jobs/a.b"))
            }
            10 if fastrand::u8(..3) == 0 => {
                self.has_consumer = true;
                kafka.commit_as_consumer(PLAIN, &of(&[("refunds", 0, fastrand::i64(1000..))]));
            }
            11 if self.stale_daemon.is_none() && fastrand::bool() => {
                self.start_stale_daemon().await
            }
            _ => {}
        }
    }

    fn has_outage(&self) -> bool {
        self.world.kafka.0.lock().is_down || !self.world.store.0.lock().unavailable.is_empty()
    }

    /// Only while all is well, so that the live daemon is sure to commit past the copy.
    async fn start_stale_daemon(&mut self) {
        if self.has_outage() || self.has_consumer {
            return;
        }
        self.plain.copy_to("copy/plain");
        let stale = self.world.start("[queries.plain]\ncheckpoint = 's3://lake/copy/plain'");
        self.promises.stale.insert(stale.id);
        self.stale_daemon = Some(stale);
        pass(6).await;
        self.run_batches(true);
        pass(10).await;
    }

    fn check_conflicts_are_real(&self) {
        let queries = self.daemons.iter().flat_map(|daemon| daemon.report().queries);
        for query in queries
            .filter(|it| it.problem.as_ref().is_some_and(|it| it.reason == Reason::GroupConflict))
        {
            let is_real = query.facts.published.identity.group.as_deref() == Some(PLAIN)
                && (self.has_consumer || self.promises.may_step_back.contains_key(PLAIN));
            assert!(is_real, "a false conflict: {:?}", query.problem);
        }
    }

    /// Once the faults end, each group is in step with its job. Then the jobs die.
    async fn heal(mut self) {
        let kafka = self.world.kafka.clone();
        kafka.0.lock().is_down = false;
        kafka.0.lock().denied.clear();
        self.world.store.0.lock().unavailable.clear();
        for _ in 0..4 {
            self.run_batches(true);
            pass(15).await;
        }
        assert_eq!(kafka.held(RELEASES), *self.releases[0].batches.last().unwrap());
        assert_eq!(kafka.held(CLASH), *self.clashing[0].batches.last().unwrap());
        let orders = |offsets: &crate::offsets::Offsets| offsets.values().next().copied();
        if !self.has_consumer {
            assert_eq!(orders(&kafka.held(PLAIN)), orders(self.plain.batches.last().unwrap()));
        }
        // It takes a sample of the log ends that is newer than the last batch.
        pass(15).await;
        assert_eq!(self.states_of(RELEASES), [QueryState::CaughtUp]);

        kafka.produce("scores", &[1]);
        pass(135).await;
        assert_eq!(self.states_of(RELEASES), [QueryState::Stalled]);
        self.promises.check(&kafka.0.lock().journal);
    }

    /// One for each daemon that has a task for the group.
    fn states_of(&self, group: &str) -> Vec<QueryState> {
        let queries = self.daemons.iter().flat_map(|daemon| daemon.report().queries);
        queries
            .filter(|it| it.facts.published.identity.group.as_deref() == Some(group))
            .map(|it| it.state)
            .collect()
    }
}

//! A store, two clusters, and any number of real daemons that use them.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use tokio::runtime::Builder;
use tokio::sync::{mpsc, oneshot};
use tokio_util::task::AbortOnDropHandle;

use super::cluster::FakeCluster;
use super::coordinator::Coordinator;
use super::job::Job;
use crate::clock;
use crate::config::{Config, Flags, Replicas, load_with};
use crate::daemon::{Connector, Daemon};
use crate::group::{Destination, Mode};
use crate::kafka::Seat;
use crate::listener::Snapshot;
use crate::offsets::by_topic;
use crate::problem::{Problem, Reason};
use crate::report::{QueryState, QueryStatus, Report, Reporter};
use crate::store::{MemoryStore, Stores};
use crate::task::Registry;

/// The tables of `kafka` and of `other`. A configuration that has no cluster gets the first.
pub const BOTH_CLUSTERS: &str = "[clusters.kafka]\nbootstrap_server = '127.0.0.1:1'\n[clusters.other]\nbootstrap_server = '127.0.0.1:2'\n";

#[derive(Clone, Default)]
pub struct World {
    pub store: Arc<MemoryStore>,
    pub kafka: FakeCluster,
    pub other: FakeCluster,
    pub coordinator: Coordinator,
    /// How many have been started.
    daemons: usize,
}

/// Dropping it is a `kill -9`.
pub struct Running {
    pub id: usize,
    pub registry: Arc<Registry>,
    reporter: Arc<Reporter>,
    reloads: mpsc::Sender<Result<Config, Problem>>,
    stop: oneshot::Sender<()>,
    process: AbortOnDropHandle<()>,
}

pub async fn pass(seconds: u64) {
    tokio::time::sleep(Duration::from_secs(seconds)).await;
}

/// Runs `story` in simulated time. The seed decides all but the order in which tokio wakes tasks.
pub fn simulate(seed: u64, story: impl AsyncFnOnce(World)) {
    simulate_on(Builder::new_current_thread().enable_time(), seed, story);
}

/// For checkpoints with local paths, whose watcher needs real I/O. That slows every step down.
pub fn simulate_disks(story: impl AsyncFnOnce(World)) {
    simulate_on(Builder::new_current_thread().enable_all(), 0, story);
}

fn simulate_on(runtime: &mut Builder, seed: u64, story: impl AsyncFnOnce(World)) {
    runtime.start_paused(true).build().unwrap().block_on(async {
        clock::simulate();
        fastrand::seed(seed);
        story(World::default()).await;
    });
}

/// Runs the first few seeds. `SEEDS=0..300` in the environment runs those, and `SEEDS=7..8` just one.
pub fn for_each_seed(count: u64, story: impl AsyncFn(World) + Sync) {
    let chosen = std::env::var("SEEDS").unwrap_or(format!("0..{count}"));
    let (from, to) = chosen.split_once("..").expect("SEEDS is a range such as 0..300");
    let seeds = from.parse::<u64>().unwrap()..to.parse().unwrap();
    let run = |half| {
        for seed in seeds.clone().filter(|seed| seed % 2 == half) {
            let outcome = catch_unwind(AssertUnwindSafe(|| simulate(seed, &story)));
            assert!(outcome.is_ok(), "the simulation fails with SEEDS={seed}..{}", seed + 1);
        }
    };
    std::thread::scope(|scope| drop([0, 1].map(|half| scope.spawn(move || run(half)))));
}

fn config(text: &str) -> Config {
    let cluster = if text.contains("[clusters.") {
        ""
    } else {
        "\n[clusters.kafka]\nbootstrap_server = '127.0.0.1:1'"
    };
    load_with(&Flags::default(), &format!("{text}{cluster}"), &[]).unwrap()
}

impl World {
    /// Its checkpoint is `s3://lake/PATH`.
    pub fn job(&self, path: &str) -> Job {
        Job::start(&self.store, path)
    }

    /// One record arrives on each partition, and the job reads all that there is.
    pub fn run_batch(&self, job: &mut Job, topics: &[&str]) {
        for topic in topics {
            self.kafka.produce(topic, &vec![1; self.kafka.ends(&[topic]).len()]);
        }
        job.finish(&self.kafka.ends(topics));
    }

    pub fn start(&mut self, text: &str) -> Running {
        let daemon = self.daemon(text, Mode::Commit);
        let (registry, (reloads, reloaded), (stop, stopped)) =
            (daemon.registry(), mpsc::channel(1), oneshot::channel());
        let process = AbortOnDropHandle::new(tokio::spawn(
            daemon.run(reloaded, async { drop(stopped.await) }),
        ));
        Running {
            id: self.daemons,
            reporter: Reporter::new(registry.clone()),
            registry,
            reloads,
            stop,
            process,
        }
    }

    /// What `lag` shows.
    pub async fn lag(&mut self, text: &str) -> Report {
        let daemon = self.daemon(text, Mode::Observe);
        Reporter::new(daemon.registry()).report_once(daemon.once().await.statuses).await
    }

    /// The daemon says this of the job at `path`, `lag` says it, and so does the daemon after a restart.
    pub async fn expect(
        &mut self,
        daemon: Running,
        text: &str,
        path: &str,
        expected: Verdict,
    ) -> Running {
        let judged = |query: QueryStatus| {
            (verdict(&query), query.diagnosis.map(|it| (it.cause, it.tentative)))
        };
        let (own, diagnosis) = judged(daemon.query(path));
        assert_eq!(own, expected, "the daemon");
        assert_eq!(judged(query(self.lag(text).await, path)), (own, diagnosis), "lag");
        let offsets = |world: &Self| {
            Vec::from_iter(world.kafka.group_names().iter().map(|it| world.kafka.held(it)))
        };
        let held = offsets(self);
        drop(daemon);
        let daemon = self.start(text);
        pass(2).await;
        assert_eq!(
            (judged(daemon.query(path)), offsets(self)),
            ((expected, diagnosis), held),
            "after a restart"
        );
        daemon
    }

    fn daemon(&mut self, text: &str, mode: Mode) -> Daemon {
        self.daemons += 1;
        Daemon::new(config(text), mode, self.clone()).unwrap()
    }
}

impl Connector for World {
    fn stores(&self, config: &Config) -> Result<Stores, Problem> {
        let stores = Stores::new(&config.stores)?;
        config
            .queries
            .iter()
            .for_each(|query| stores.mount(query.checkpoint.root(), self.store.clone()));
        Ok(stores)
    }

    fn destination(&self, config: &Config, cluster: &str) -> Result<Destination, Problem> {
        let client =
            if cluster == "kafka" { &self.kafka } else { &self.other }.client(self.daemons);
        Ok(Destination::new(cluster, &config.clusters[cluster], client.clone(), client))
    }

    fn join(&self, _: &Replicas, name: &str) -> Result<Box<dyn Seat>, Problem> {
        self.coordinator.join(self.daemons, name)
    }
}

impl Running {
    pub async fn reload(&self, text: &str) {
        self.reloads.send(Ok(config(text))).await.unwrap();
    }

    /// The job's listener reports its newest batch.
    pub fn hear_of(&self, job: &Job) {
        let end = json!(by_topic(job.batches.last().unwrap())).to_string();
        let event = json!({
            "version": 1, "id": job.id, "run_id": "run", "run_started_at": 1, "sequence": 1, "state": "running",
            "progress": { "batch": job.batches.len() - 1, "started_at": 1, "sources": [{ "description": "Kafka", "end_offset": end }] },
        });
        let snapshot = Snapshot::parse(event.to_string().as_bytes(), clock::wall()).unwrap();
        self.registry.inbox.accept(snapshot).unwrap();
    }

    /// SIGTERM.
    pub async fn stop(self) {
        self.stop.send(()).unwrap();
        self.process.await.unwrap();
    }

    /// As with `--listen`, until the result is dropped.
    pub fn listen(&self) -> AbortOnDropHandle<()> {
        AbortOnDropHandle::new(tokio::spawn(self.reporter.clone().run(true)))
    }

    pub fn report(&self) -> Report {
        self.reporter.report()
    }

    #[track_caller]
    pub fn query(&self, path: &str) -> QueryStatus {
        query(self.report(), path)
    }

    #[track_caller]
    pub fn verdict(&self, path: &str) -> Verdict {
        verdict(&self.query(path))
    }
}

/// The state, the lag, and the reasons of the problem and the warnings.
pub type Verdict = (QueryState, Option<i64>, Vec<Reason>);

pub fn verdict(query: &QueryStatus) -> Verdict {
    let reasons = query.problem.iter().chain(&query.warnings).map(|problem| problem.reason);
    (query.state, query.figures.lag_records, reasons.collect())
}

#[track_caller]
pub fn query(report: Report, path: &str) -> QueryStatus {
    let is_it = |query: &QueryStatus| {
        query.facts.published.identity.checkpoint.ends_with(&format!("lake/{path}"))
    };
    report.queries.into_iter().find(is_it).expect("the report has the query")
}

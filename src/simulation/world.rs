//! A store, two clusters, and any number of real daemons that use them.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{mpsc, oneshot};
use tokio_util::task::AbortOnDropHandle;

use super::cluster::FakeCluster;
use super::coordinator::Coordinator;
use super::job::Job;
use crate::clock;
use crate::config::{Config, Flags, Replicas, load_with};
use crate::daemon::{Connector, Daemon, Seat};
use crate::problem::{Problem, Reason};
use crate::report::{QueryState, QueryStatus, Report, Reporter};
use crate::store::{MemoryStore, Stores};
use crate::task::{Destination, Mode, Registry};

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

/// Runs `story` in simulated time. The seed decides everything that is left to chance.
pub fn simulate(seed: u64, story: impl AsyncFnOnce(World)) {
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
    runtime.unwrap().block_on(async {
        clock::simulate();
        fastrand::seed(seed);
        story(World::default()).await;
    });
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
        Ok(Destination::new(&config.clusters[cluster], client.clone(), client))
    }

    fn join(&self, _: &Replicas) -> Result<Box<dyn Seat>, Problem> {
        self.coordinator.join(self.daemons)
    }
}

impl Running {
    pub async fn reload(&self, text: &str) {
        self.reloads.send(Ok(config(text))).await.unwrap();
    }

    /// SIGTERM.
    pub async fn stop(self) {
        self.stop.send(()).unwrap();
        self.process.await.unwrap();
    }

    /// As with `--listen`, until the result is dropped.
    pub fn listen(&self) -> AbortOnDropHandle<()> {
        AbortOnDropHandle::new(tokio::spawn(self.reporter.clone().run()))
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

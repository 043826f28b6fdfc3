//! Steady jobs, and a daemon that reaches each broker and the store through a proxy.

use std::time::{Duration, Instant};

use crate::history;
use crate::jobs::Jobs;
use crate::support::daemon::Daemon;
use crate::support::kafka::{Group, Kafka};
use crate::support::proxy::Proxy;
use crate::support::wait::eventually;
use crate::support::{offsets, report, stack};

/// From the moment that the service answers again.
const CATCH_UP_LIMIT: Duration = Duration::from_secs(10);

pub struct Rig {
    pub kafka: Kafka,
    pub jobs: Jobs,
    pub daemon: Daemon,
    pub store: Proxy,
    /// Empty where the daemon talks to the brokers themselves.
    pub brokers: Vec<Proxy>,
    /// One for each partition of the offsets topic.
    probes: Vec<Group>,
    config: String,
}

impl Rig {
    pub fn direct() -> Self {
        Self::start(Vec::new())
    }

    pub fn proxied() -> Self {
        let proxy = |id| {
            let [front, back] = ["PROXY", "BEHIND_PROXY"].map(|side| format!("KAFKA_{side}_{id}"));
            Proxy::start(&stack::var(&front), &stack::var(&back))
        };
        Self::start((1..=3).map(proxy).collect())
    }

    fn start(brokers: Vec<Proxy>) -> Self {
        let kafka = Kafka::from_env();
        let jobs = Jobs::start(&kafka);
        let store = Proxy::start("127.0.0.1:0", &stack::var("MINIO_ENDPOINT")["http://".len()..]);
        let proxies: Vec<_> = brokers.iter().map(|proxy| proxy.address.to_string()).collect();
        let bootstrap =
            if brokers.is_empty() { kafka.bootstrap.clone() } else { proxies.join(",") };
        let (Jobs { name, login, .. }, dir) = (&jobs, stack::var("STACK_DIR"));
        let config = format!("{dir}/{name}.toml");
        let text = format!(
            "[clusters.main]\nbootstrap_server = '{bootstrap}'\n\
             [stores.s3]\nurl = 's3a://{name}'\nendpoint = 'http://{}'\n{login}\n\
             [queries.local]\ncheckpoint = '{dir}/{name}/*'\ngroup = '{name}-local-{{name}}'\n\
             [queries.s3]\ncheckpoint = 's3a://{name}/*'\ngroup = '{name}-s3-{{name}}'",
            store.address
        );
        std::fs::write(&config, text).unwrap();
        eventually("the first batches", || (jobs.newest() > 0).then_some(()));
        let daemon = Daemon::start(&["run", "--config", &config]);
        let probes = (0..6).map(|probe| kafka.group(&format!("probe-{probe}"))).collect();
        let rig = Self { kafka, jobs, daemon, store, brokers, probes, config };
        rig.wait_for_newest(rig.jobs.groups());
        rig
    }

    pub fn new_daemon(&self) -> Daemon {
        Daemon::start(&["run", "--config", &self.config])
    }

    /// Waits until each of these groups has the batch that is the newest now.
    #[track_caller]
    pub fn wait_for_newest<'a>(&self, groups: impl IntoIterator<Item = &'a Group>) {
        let newest = Some(self.jobs.newest());
        for group in groups {
            eventually(&group.name, || (self.jobs.batch_in(group) >= newest).then_some(()));
        }
    }

    /// How many groups are at least ten seconds of batches behind.
    pub fn far_behind(&self) -> usize {
        let recent = self.jobs.newest().checked_sub(20);
        self.jobs.groups().filter(|group| self.jobs.batch_in(group) < recent).count()
    }

    /// Starts the clock once every coordinator takes a commit from a client that is not ours.
    #[track_caller]
    pub fn catches_up(&self, after: &str) {
        let anything = offsets(&self.jobs.topic, &[0]);
        self.probes.iter().for_each(|probe| probe.commit(&anything));
        let started = Instant::now();
        self.wait_for_newest(self.jobs.groups());
        report(&format!("caught up {:.1?} after {after}", started.elapsed()));
        assert!(started.elapsed() < CATCH_UP_LIMIT);
    }

    pub fn finish(mut self) {
        self.jobs.stop();
        self.wait_for_newest(self.jobs.groups());
        self.daemon.stop("TERM").expect_code(0);
        let commits = history::check(&self.kafka, &self.jobs);
        report(&format!("each of {commits} commits was a finished batch's"));
    }
}

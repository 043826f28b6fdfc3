//! Steady jobs, and a daemon that reaches each broker and the store through a proxy.

use std::time::{Duration, SystemTime};

use parking_lot::Mutex;

use crate::history::History;
use crate::jobs::Jobs;
use crate::support::daemon::Daemon;
use crate::support::kafka::{Group, Kafka};
use crate::support::proxy::Proxy;
use crate::support::wait::eventually;
use crate::support::{report, stack};

/// From the moment that the service answers again.
const CATCH_UP_LIMIT: Duration = Duration::from_secs(10);

pub struct Rig {
    pub kafka: Kafka,
    pub jobs: Jobs,
    pub daemon: Daemon,
    pub store: Proxy,
    /// Empty where the daemon talks to the brokers themselves.
    pub brokers: Vec<Proxy>,
    /// What ended, when, and the newest batch at that time.
    recoveries: Mutex<Vec<(String, SystemTime, u64)>>,
    config: String,
}

/// One in front of each broker, in order.
pub fn broker_proxies() -> Vec<Proxy> {
    let proxy = |id| {
        let [front, back] = ["PROXY", "BEHIND_PROXY"].map(|side| format!("KAFKA_{side}_{id}"));
        Proxy::start(&stack::var(&front), &stack::var(&back))
    };
    (1..=3).map(proxy).collect()
}

pub fn store_proxy() -> Proxy {
    Proxy::start("127.0.0.1:0", &stack::var("MINIO_ENDPOINT")["http://".len()..])
}

impl Rig {
    pub fn direct() -> Self {
        Self::start(Vec::new())
    }

    pub fn proxied() -> Self {
        Self::start(broker_proxies())
    }

    fn start(brokers: Vec<Proxy>) -> Self {
        let kafka = Kafka::from_env();
        let jobs = Jobs::start(&kafka);
        let store = store_proxy();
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
        let rig =
            Self { kafka, jobs, daemon, store, brokers, recoveries: Mutex::default(), config };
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

    /// Starts the clock once every coordinator can take commits. `finish` reads it off.
    #[track_caller]
    pub fn catches_up(&self, after: &str) {
        eventually("a leader and a follower for each partition", || {
            let partitions = self.kafka.offsets_leaders()?;
            let is_up = |&(leader, in_sync): &(i32, usize)| leader > 0 && in_sync >= 2;
            (!partitions.is_empty() && partitions.iter().all(is_up)).then_some(())
        });
        self.recoveries.lock().push((after.into(), SystemTime::now(), self.jobs.newest()));
        self.wait_for_newest(self.jobs.groups());
    }

    pub fn finish(mut self) {
        self.jobs.stop();
        self.wait_for_newest(self.jobs.groups());
        self.daemon.stop("TERM").expect_code(0);
        let history = History::read(&self.kafka, &self.jobs);
        report(&format!("each of {} commits was a finished batch's", history.check(&self.jobs)));
        let mut slowest = Duration::ZERO;
        for (after, answered_at, batch) in self.recoveries.into_inner() {
            let delay = history.all_reached(batch).duration_since(answered_at).unwrap_or_default();
            report(&format!("caught up {delay:.1?} after {after}"));
            slowest = slowest.max(delay);
        }
        assert!(slowest < CATCH_UP_LIMIT);
    }
}

//! A daemon under limits, which watches a folder of jobs that holds one healthy query.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

use crate::support::checkpoint::Checkpoint;
use crate::support::daemon::{self, Daemon};
use crate::support::kafka::{Group, Kafka};
use crate::support::process::peak_mb;
use crate::support::site::Site;
use crate::support::wait::eventually;
use crate::support::{Offsets, offsets, report, unique};

pub const TOKEN: &str = "a-token-for-tests";
pub const RECORDS: i64 = 100;
/// Every writable page counts, so the threads' stacks take about half of this.
const MEMORY_CAP_KIB: u32 = 320 << 10;

pub struct Rig {
    pub kafka: Kafka,
    pub topic: String,
    pub file_descriptors: u32,
    /// Which folders are watched.
    pub glob: &'static str,
    folder: TempDir,
    healthy: Checkpoint,
    group: Group,
    batch: u64,
}

impl Rig {
    pub fn new() -> Self {
        // Unlike most disks, this file system keeps any modification time.
        let (kafka, folder) = (Kafka::from_env(), TempDir::new_in("/dev/shm").unwrap());
        let topic = kafka.new_topic(1);
        kafka.produce(&topic, &[RECORDS]);
        let healthy = Checkpoint::at(folder.path().join("jobs").join(unique("healthy")));
        let group = kafka.group(&healthy.group());
        Self { kafka, topic, file_descriptors: 1024, glob: "*", folder, healthy, group, batch: 0 }
    }

    pub fn jobs(&self) -> PathBuf {
        self.folder.path().join("jobs")
    }

    pub fn at(&self, offset: i64) -> Offsets {
        offsets(&self.topic, &[offset])
    }

    /// Another query under the glob, without a batch.
    pub fn job(&self) -> Checkpoint {
        Checkpoint::at(self.jobs().join(unique("job")))
    }

    /// Writes the configuration file, with more text at its end. Gives its path.
    pub fn configure(&self, more: &str) -> PathBuf {
        let (file, glob) = (self.folder.path().join("config.toml"), self.jobs().join(self.glob));
        let text = format!(
            "listen = '127.0.0.1:0'\nlistener.token = '{TOKEN}'\nclusters.main.bootstrap_server = '{}'\n\
             [queries.all]\ncheckpoint = '{}'\npoll_interval = '1s'\n{more}",
            self.kafka.bootstrap,
            glob.display()
        );
        fs::write(&file, text).unwrap();
        file
    }

    /// Returns when the healthy query has committed.
    pub fn start(&mut self) -> Site {
        let program = daemon::command(&["run", "--config", self.configure("").to_str().unwrap()]);
        let limits = format!(
            r#"ulimit -d {MEMORY_CAP_KIB} && ulimit -n {} && exec "$@""#,
            self.file_descriptors
        );
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", &limits, "sh"]).arg(program.get_program()).args(program.get_args());
        shell.env_clear().envs(program.get_envs().filter_map(|(key, value)| Some((key, value?))));
        let mut site = Site::of(Daemon::spawn(&mut shell));
        self.keep_committing(&mut site);
        site
    }

    /// Finishes three batches of the healthy query, and waits for the commit of each.
    pub fn keep_committing(&mut self, site: &mut Site) {
        for _ in 0..3 {
            let finished = self.at(self.batch as i64 + 1);
            self.healthy.finish(self.batch, &finished);
            self.batch += 1;
            eventually("the healthy query's commit", || {
                assert!(site.daemon.is_running(), "the daemon has ended");
                (self.group.offsets(&finished) == finished).then_some(())
            });
        }
    }

    /// Shows that the daemon still commits, answers and obeys SIGTERM.
    pub fn finish(&mut self, mut site: Site, case: &str) {
        self.keep_committing(&mut site);
        for route in ["/healthz", "/metrics", "/api/v1/queries"] {
            assert_eq!(site.get(route).code, 200, "{route}");
        }
        report(&format!("{case}: {:.0} MB at the peak", peak_mb(site.daemon.pid())));
        let log = site.daemon.stop("TERM").expect_code(0).stderr;
        assert!(!log.contains("panicked"), "{log}");
    }
}

//! A query with a finished batch, and the properties file that the program is given for it.

use std::fs;
use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering};

use tempfile::TempDir;

use crate::secrets;
use crate::support::checkpoint::Checkpoint;
use crate::support::daemon::{self, Daemon, Outcome};
use crate::support::kafka::{Group, Kafka};
use crate::support::{Offsets, offsets, stack, unique};

pub struct Job {
    pub kafka: Kafka,
    pub topic: String,
    pub checkpoint: Checkpoint,
    pub group: Group,
    pub bootstrap: String,
    pub environment: Vec<(&'static str, String)>,
    newest_batch: AtomicU32,
    folder: TempDir,
}

impl Job {
    /// A job whose topic and group the documented ACLs cover.
    pub fn new(listener: &str, properties: &str) -> Self {
        Self::named(listener, properties, "spark-job", "topic")
    }

    /// The prefixes decide which of the suite's ACLs apply.
    pub fn named(listener: &str, properties: &str, group_prefix: &str, topic_prefix: &str) -> Self {
        let kafka = Kafka::from_env();
        let topic = unique(topic_prefix);
        kafka.create_topic(&topic, 2);
        kafka.produce(&topic, &[9, 9]);
        let folder = TempDir::new().unwrap();
        let job = Self {
            group: kafka.group(&unique(group_prefix)),
            checkpoint: Checkpoint::new(&unique("job")),
            bootstrap: stack::var(&format!("{listener}_BOOTSTRAP")),
            environment: vec![
                ("KRB5_CONFIG", stack::var("KRB5_CONFIG")),
                ("KRB5CCNAME", format!("FILE:{}/tickets", folder.path().display())),
                ("AWS_ACCESS_KEY_ID", "iam".into()),
                ("AWS_SECRET_ACCESS_KEY", "secret-of-iam".into()),
            ],
            kafka,
            topic,
            newest_batch: AtomicU32::new(0),
            folder,
        };
        job.set_properties(properties);
        job.finish(0);
        job
    }

    /// A path in a folder of the job's own.
    pub fn path(&self, name: &str) -> String {
        self.folder.path().join(name).to_str().unwrap().to_owned()
    }

    pub fn set_properties(&self, properties: &str) {
        fs::write(self.path("client.properties"), properties).unwrap();
    }

    pub fn offsets_of(&self, batch: u32) -> Offsets {
        offsets(&self.topic, &[i64::from(batch) + 1, i64::from(batch) + 2])
    }

    pub fn finish(&self, batch: u32) -> Offsets {
        let offsets = self.offsets_of(batch);
        self.checkpoint.finish(batch.into(), &offsets);
        self.newest_batch.store(batch, Ordering::Relaxed);
        offsets
    }

    pub fn finish_another(&self) -> Offsets {
        self.finish(self.newest_batch.load(Ordering::Relaxed) + 1)
    }

    /// What the group holds, as the superuser reads it.
    pub fn committed(&self) -> Offsets {
        self.group.offsets(&self.offsets_of(0))
    }

    /// The program with the job's connection, and no query yet.
    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = daemon::command(arguments);
        command
            .args(["--log-level", "trace", "--bootstrap-server", &self.bootstrap])
            .args(["--command-config", &self.path("client.properties")])
            .envs(self.environment.iter().cloned());
        command
    }

    fn start(&self, arguments: &[&str]) -> Daemon {
        let mut command = self.command(arguments);
        if self.group.name != self.checkpoint.group() {
            command.args(["--group", &self.group.name]);
        }
        Daemon::spawn(command.arg(self.checkpoint.location()))
    }

    #[track_caller]
    pub fn run(&self, arguments: &[&str]) -> Outcome {
        searched(self.start(arguments).wait())
    }

    /// Runs the program with the job's connection, but not on its checkpoint.
    #[track_caller]
    pub fn run_on_cluster(&self, arguments: &[&str]) -> Outcome {
        searched(Daemon::spawn(&mut self.command(arguments)).wait())
    }

    /// Runs the daemon for as long as `test` takes.
    #[track_caller]
    pub fn while_running(&self, test: impl FnOnce(&mut Daemon)) {
        let mut daemon = self.start(&["run", "--poll-interval", "1s"]);
        test(&mut daemon);
        searched(daemon.stop("TERM"));
    }

    #[track_caller]
    pub fn assert_commits(&self) {
        self.run(&["run", "--once"]).expect_code(0);
        assert_eq!(self.committed(), self.offsets_of(0));
    }

    /// Runs one of Kerberos's programs with the job's ticket cache.
    pub fn kerberos(&self, program: &str, arguments: &[&str]) -> std::process::Output {
        Command::new(program)
            .args(arguments)
            .envs(self.environment.iter().cloned())
            .output()
            .unwrap()
    }
}

#[track_caller]
fn searched(outcome: Outcome) -> Outcome {
    secrets::assert_absent(&outcome.stdout);
    secrets::assert_absent(&outcome.stderr);
    outcome
}

/// The warnings and errors in a log.
pub fn complaints(log: &str) -> Vec<&str> {
    log.lines().filter(|line| line.contains(" WARN ") || line.contains("ERROR ")).collect()
}

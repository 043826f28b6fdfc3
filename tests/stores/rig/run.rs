//! The daemon with a configuration file.

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

use super::Job;
use crate::support::daemon::{self, Daemon, Outcome};
use crate::support::stack;

pub struct Run {
    /// In the stack, since a daemon may outlive its `Run`.
    folder: PathBuf,
    /// `None` removes one of the dummy variables that every daemon gets.
    variables: Vec<(String, Option<String>)>,
    wrapper: Vec<String>,
}

impl Run {
    /// `tables` are added to one cluster and quick defaults.
    pub fn new(tables: &[&str]) -> Self {
        let folder = TempDir::new_in(stack::dir()).unwrap().keep();
        let run = Self { folder, variables: vec![], wrapper: vec![] };
        run.configure(tables);
        run
    }

    pub fn configure(&self, tables: &[&str]) {
        let bootstrap = stack::var("KAFKA_BOOTSTRAP");
        let start = format!(
            "[clusters.main]\nbootstrap_server = '{bootstrap}'\n\
             [defaults]\npoll_interval = '200ms'\nrescan_interval = '1s'\n"
        );
        self.write("config.toml", &(start + &tables.join("\n")));
    }

    /// Writes a file beside the configuration, all at once, and returns its path.
    pub fn write(&self, name: &str, content: &str) -> String {
        let (hidden, path) = (self.folder.join(".new"), self.folder.join(name));
        std::fs::write(&hidden, content).unwrap();
        std::fs::rename(hidden, &path).unwrap();
        path.to_str().unwrap().to_owned()
    }

    pub fn env(mut self, name: &str, value: impl ToString) -> Self {
        self.variables.push((name.into(), Some(value.to_string())));
        self
    }

    /// Only for credentials: the endpoints that keep the daemon on loopback must stay.
    pub fn without(mut self, names: &[&str]) -> Self {
        self.variables.extend(names.iter().map(|name| (name.to_string(), None)));
        self
    }

    /// Runs the daemon as the last arguments of another command.
    pub fn under(self, wrapper: &[&str]) -> Self {
        Self { wrapper: wrapper.iter().map(|word| word.to_string()).collect(), ..self }
    }

    pub fn start(&self) -> Daemon {
        Daemon::spawn(&mut self.command())
    }

    pub fn once(&self) -> Outcome {
        Daemon::spawn(self.command().arg("--once")).wait()
    }

    /// Finishes a batch, and shows that one run commits it.
    #[track_caller]
    pub fn syncs(&self, job: &Job, batch: u64) {
        job.finish(batch);
        self.once().expect_code(0);
        assert_eq!(job.committed(), Some(batch));
    }

    /// Shows that a run fails with all of these words, and leaves the job's group as it was.
    #[track_caller]
    pub fn fails(&self, job: &Job, words: &[&str]) -> String {
        let before = job.committed();
        let log = self.once().expect_code(1).stderr;
        assert!(words.iter().all(|word| log.contains(word)), "expected {words:?} in:\n{log}");
        assert_eq!(job.committed(), before);
        log
    }

    fn command(&self) -> Command {
        let config = self.folder.join("config.toml");
        let plain =
            daemon::command(&["run", "--log-level", "debug", "--config", config.to_str().unwrap()]);
        // Root could read anything, so it gives up that power, and file modes count.
        let is_root = self.folder.metadata().unwrap().uid() == 0;
        let mut command = Command::new("env");
        command.args(&self.wrapper);
        if is_root {
            command.args(["setpriv", "--bounding-set=-all", "--inh-caps=-all"]);
        }
        command.arg(plain.get_program()).args(plain.get_args()).env_clear();
        command.envs(plain.get_envs().filter_map(|(name, value)| Some((name, value?))));
        for (name, value) in &self.variables {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        command
    }
}

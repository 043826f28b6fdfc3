//! The program under test, as a child process that can reach no cloud account.

use std::fs::File;
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};

use tempfile::TempDir;

use super::stack::read_lossy;
use super::wait::eventually;

/// Without these, cloud clients ask the machine's metadata service. Nothing listens on port 1.
const SEALED_ENVIRONMENT: &[(&str, &str)] = &[
    ("PATH", "/usr/bin:/bin"),
    ("HOME", "/nonexistent"),
    ("AWS_ACCESS_KEY_ID", "dummy"),
    ("AWS_SECRET_ACCESS_KEY", "dummy-secret"),
    ("AWS_REGION", "us-east-1"),
    ("AWS_ENDPOINT_URL", "http://127.0.0.1:1"),
    ("AWS_EC2_METADATA_DISABLED", "true"),
    ("AWS_EC2_METADATA_SERVICE_ENDPOINT", "http://127.0.0.1:1"),
    ("AWS_METADATA_ENDPOINT", "http://127.0.0.1:1"),
    ("AZURE_STORAGE_ACCOUNT_KEY", "ZHVtbXk="),
    ("AZURE_STORAGE_ENDPOINT", "http://127.0.0.1:1"),
    ("AZURE_MSI_ENDPOINT", "http://127.0.0.1:1"),
    ("IDENTITY_ENDPOINT", "http://127.0.0.1:1"),
    ("GOOGLE_BEARER_TOKEN", "dummy"),
    ("GOOGLE_BASE_URL", "http://127.0.0.1:1"),
    ("GCE_METADATA_HOST", "127.0.0.1:1"),
    ("GCE_METADATA_IP", "127.0.0.1:1"),
];

/// The program with a cleared environment. `DAEMON_BINARY` names another build of it to test.
pub fn command(arguments: &[&str]) -> Command {
    let built = env!("CARGO_BIN_EXE_spark-offset-sync");
    let mut command =
        Command::new(std::env::var_os("DAEMON_BINARY").unwrap_or_else(|| built.into()));
    command.env_clear().envs(SEALED_ENVIRONMENT.iter().copied()).args(arguments);
    command
}

/// Runs the program to its end.
#[track_caller]
pub fn run(arguments: &[&str]) -> Outcome {
    Daemon::start(arguments).wait()
}

#[derive(Debug)]
pub struct Outcome {
    /// `None` if a signal ended the process.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    #[track_caller]
    pub fn expect_code(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "stdout:\n{}\nstderr:\n{}", self.stdout, self.stderr);
        self
    }
}

/// Dropping it kills the process, and prints its log if the test is failing.
pub struct Daemon {
    child: Child,
    output: TempDir,
}

impl Daemon {
    pub fn start(arguments: &[&str]) -> Self {
        Self::spawn(&mut command(arguments))
    }

    /// For a [`command`] that needs more, such as variables.
    pub fn spawn(command: &mut Command) -> Self {
        let output = TempDir::new().unwrap();
        let file = |name| File::create(output.path().join(name)).unwrap();
        command.stdin(Stdio::null()).stdout(file("stdout")).stderr(file("stderr"));
        Self { child: command.spawn().expect("the program starts"), output }
    }

    /// Both stdout and stderr go to `sink`, so there is no log to read.
    pub fn spawn_into(command: &mut Command, sink: impl AsFd) -> Self {
        let sink = || sink.as_fd().try_clone_to_owned().unwrap();
        let child = command.stdin(Stdio::null()).stdout(sink()).stderr(sink()).spawn();
        Self { child: child.expect("the program starts"), output: TempDir::new().unwrap() }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn log(&self) -> String {
        read_lossy(&self.file("stderr"))
    }

    pub fn stdout(&self) -> String {
        read_lossy(&self.file("stdout"))
    }

    /// The log lines that hold every one of `parts`.
    pub fn lines_with(&self, parts: &[&str]) -> Vec<String> {
        let log = self.log();
        let whole_lines = log.split_inclusive('\n').filter_map(|line| line.strip_suffix('\n'));
        whole_lines
            .filter(|line| parts.iter().all(|part| line.contains(part)))
            .map(str::to_owned)
            .collect()
    }

    /// Waits for a log line that holds every one of `parts`, and returns it.
    #[track_caller]
    pub fn wait_for_log(&mut self, parts: &[&str]) -> String {
        self.wait_for_nth_log(1, parts)
    }

    /// The same for the `nth` such line, counted from 1.
    #[track_caller]
    pub fn wait_for_nth_log(&mut self, nth: usize, parts: &[&str]) -> String {
        eventually(&format!("log line {nth} with {parts:?}"), || {
            let ended = self.exit_status();
            let line = self.lines_with(parts).into_iter().nth(nth - 1);
            assert!(
                line.is_some() || ended.is_none(),
                "ended ({ended:?}) without logging {parts:?}"
            );
            line
        })
    }

    pub fn is_running(&mut self) -> bool {
        self.exit_status().is_none()
    }

    /// Sends a signal by name, such as `HUP`.
    #[track_caller]
    pub fn signal(&mut self, name: &str) {
        // Once the child has been reaped, its id may be someone else's.
        assert!(self.is_running(), "the daemon ended early: {:?}", self.exit_status());
        let kill = format!("kill -s {name} {}", self.pid());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
    }

    /// Makes several changes that the daemon sees as one.
    pub fn while_frozen<T>(&mut self, change: impl FnOnce() -> T) -> T {
        self.signal("STOP");
        let changed = change();
        self.signal("CONT");
        changed
    }

    /// Sends a signal and waits for the end.
    #[track_caller]
    pub fn stop(mut self, signal: &str) -> Outcome {
        self.signal(signal);
        self.wait()
    }

    #[track_caller]
    pub fn wait(mut self) -> Outcome {
        let status = eventually("the program to end", || self.exit_status());
        Outcome { code: status.code(), stdout: self.stdout(), stderr: self.log() }
    }

    fn exit_status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().unwrap()
    }

    fn file(&self, name: &str) -> PathBuf {
        self.output.path().join(name)
    }
}

/// The daemon survives a panic in reading a query, so only its log shows one.
#[track_caller]
pub fn assert_no_panic(log: &str) {
    let panic = log.lines().find(|line| line.contains("panicked at"));
    assert_eq!(panic, None, "the daemon's log holds a panic");
}

impl Drop for Daemon {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        let log = self.log();
        if !std::thread::panicking() {
            assert_no_panic(&log);
        } else {
            let lines: Vec<_> = log.lines().collect();
            let tail = lines[lines.len().saturating_sub(100)..].join("\n");
            eprintln!("--- the end of the log of daemon {}\n{tail}\n---", self.pid());
        }
    }
}

//! Real Spark, running `job.py`.

use std::process::Command;

use super::checkpoint::from_json;
use super::wait::eventually;
use super::{Offsets, stack, unique};

const JOB: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/support/job.py");

pub struct Submit {
    process: String,
    command: Command,
    class_path: Vec<String>,
}

impl Submit {
    pub fn local() -> Self {
        Self::through("spark_start")
    }

    /// As a client of the stack's Spark Connect server.
    pub fn connect() -> Self {
        Self::through("connect_submit")
    }

    fn through(function: &str) -> Self {
        let process = unique("spark");
        Self { command: stack::command(&[function, &process]), process, class_path: Vec::new() }
    }

    pub fn conf(mut self, key: &str, value: &str) -> Self {
        self.command.args(["--conf", &format!("{key}={value}")]);
        self
    }

    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.command.env(name, value);
        self
    }

    pub fn jar(mut self, path: &str) -> Self {
        self.class_path.push(path.into());
        self
    }

    /// Makes `s3a://` the stack's MinIO.
    pub fn minio(self) -> Self {
        let provider = "org.apache.hadoop.fs.s3a.SimpleAWSCredentialsProvider";
        let settings = [
            ("endpoint", stack::var("MINIO_ENDPOINT")),
            ("endpoint.region", "us-east-1".into()),
            ("path.style.access", "true".into()),
            ("access.key", stack::var("MINIO_USER")),
            ("secret.key", stack::var("MINIO_PASSWORD")),
            ("aws.credentials.provider", provider.into()),
        ];
        let submit = self.jar(stack::call(&["s3a_class_path"]).trim());
        settings.iter().fold(submit.env("AWS_EC2_METADATA_DISABLED", "true"), |submit, setting| {
            submit.conf(&format!("spark.hadoop.fs.s3a.{}", setting.0), &setting.1)
        })
    }

    /// Each query is named after its checkpoint's last part. Flags of the job may come too.
    pub fn start(self, topic: &str, checkpoints_and_flags: &[&str]) -> Spark {
        self.run(&[&[JOB, &stack::var("KAFKA_BOOTSTRAP"), topic], checkpoints_and_flags].concat())
    }

    pub fn run(mut self, arguments: &[&str]) -> Spark {
        self.command.args(arguments);
        self.command.env("SPARK_EXTRA_CLASS_PATH", self.class_path.join(":"));
        assert!(self.command.status().unwrap().success());
        Spark { process: self.process }
    }
}

/// Dropping it kills the job, and prints its log if the test is failing.
pub struct Spark {
    process: String,
}

impl Spark {
    pub fn log(&self) -> String {
        stack::log(&self.process)
    }

    /// The `endOffset` of the last batch that Spark reported.
    pub fn reported(&self, checkpoint: &str) -> Option<Offsets> {
        let (log, start) = (self.log(), format!("finished {checkpoint} "));
        let mut ends = log.lines().filter_map(|line| line.strip_prefix(&start));
        ends.rfind(|end| end.ends_with("}}")).map(from_json)
    }

    /// Waits until Spark reports that a batch ended at these offsets.
    #[track_caller]
    pub fn wait_for(&self, checkpoint: &str, end: &Offsets) {
        eventually(&format!("Spark to report {end:?}"), || {
            let has_ended = self.has_ended();
            let is_there = self.reported(checkpoint).as_ref() == Some(end);
            assert!(is_there || !has_ended, "Spark ended before {end:?}");
            is_there.then_some(())
        });
    }

    #[track_caller]
    pub fn wait_for_end(&self) {
        eventually("Spark to end", || self.has_ended().then_some(()));
    }

    pub fn kill(self) {
        stack::call(&["stack_signal", &self.process, "KILL"]);
    }

    pub fn has_ended(&self) -> bool {
        !stack::command(&["stack_is_running", &self.process]).status().unwrap().success()
    }
}

impl Drop for Spark {
    fn drop(&mut self) {
        let _ = stack::command(&["stack_stop", &self.process]).status();
        if std::thread::panicking() {
            let log = self.log();
            let lines: Vec<_> = log.lines().filter(|line| !line.starts_with('\t')).collect();
            let tail = lines[lines.len().saturating_sub(40)..].join("\n");
            eprintln!("--- the end of the log of {}\n{tail}\n---", self.process);
        }
    }
}

//! The virtual machine, which one test has at a time.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::sync::{Mutex, MutexGuard, PoisonError};

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::support::checkpoint::{COMMIT_FILE, metadata_file, offsets_file};
use crate::support::kafka::{Group, Kafka};
use crate::support::wait::{PATIENCE, eventually, eventually_eq};
use crate::support::{Offsets, offsets, stack, unique};

pub const CONFIG: &str = "/etc/spark-offset-sync/config.toml";
const DROP_INS: &str = "/etc/systemd/system/spark-offset-sync.service.d";

pub struct Machine {
    agent: UnixStream,
    _turn: MutexGuard<'static, ()>,
}

impl Machine {
    /// With the package newly installed, and an empty journal.
    pub fn new() -> Self {
        static TURN: Mutex<()> = Mutex::new(());
        let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
        let agent = UnixStream::connect(stack::var("VM_SOCKET")).unwrap();
        agent.set_read_timeout(Some(PATIENCE)).unwrap();
        let machine = Self { agent, _turn };
        machine.run(&format!(
            "dpkg --purge spark-offset-sync
            rm -rf {DROP_INS}
            systemctl reset-failed
            journalctl --rotate --vacuum-time=1us
            dpkg --install /packages/*-1_amd64.deb"
        ));
        machine
    }

    /// Gives a script's exit code and output.
    pub fn try_run(&self, script: &str) -> (i32, String) {
        writeln!(&self.agent, "{}", BASE64_STANDARD.encode(script)).unwrap();
        let mut answer = String::new();
        BufReader::new(&self.agent).read_line(&mut answer).expect("the machine answers");
        let (code, output) = answer.split_once(' ').expect("the machine is still on");
        let output = BASE64_STANDARD.decode(output.trim()).unwrap();
        (code.parse().unwrap(), String::from_utf8_lossy(&output).trim().to_owned())
    }

    #[track_caller]
    pub fn run(&self, script: &str) -> String {
        let (code, output) = self.try_run(script);
        assert_eq!(code, 0, "{script}\n{output}");
        output
    }

    /// Writes a file under a hidden name and renames it, as Spark does.
    pub fn write(&self, path: &str, content: &str) {
        let (folder, _) = path.rsplit_once('/').unwrap();
        let content = BASE64_STANDARD.encode(content);
        self.run(&format!(
            "mkdir -p {folder}; base64 -d <<<'{content}' >{folder}/.new; mv {folder}/.new {path}"
        ));
    }

    #[track_caller]
    pub fn systemctl(&self, verb: &str) {
        self.run(&format!("systemctl {verb} spark-offset-sync"));
    }

    /// One of the service's properties.
    pub fn show(&self, property: &str) -> String {
        self.run(&format!("systemctl show --value -p {property} spark-offset-sync"))
    }

    #[track_caller]
    pub fn wait_for(&self, property: &str, value: &str) {
        eventually_eq(property, &value.to_owned(), || self.show(property));
    }

    pub fn journal(&self) -> String {
        self.run("journalctl -q -o cat -u spark-offset-sync")
    }

    #[track_caller]
    pub fn wait_for_journal(&self, text: &str) {
        eventually(text, || self.journal().contains(text).then_some(()));
    }

    /// What `systemctl edit` does.
    pub fn edit_service(&self, name: &str, lines: &str) {
        self.write(&format!("{DROP_INS}/{name}.conf"), &format!("[Service]\n{lines}\n"));
        self.run("systemctl daemon-reload");
    }

    /// Starts the service on these jobs, with a password that only root can read.
    pub fn start(&self, jobs: &[&Job]) {
        self.write("/etc/credstore/kafka-password", "secret-of-guest\n");
        self.run("chmod -R go= /etc/credstore");
        self.edit_service("login", "LoadCredential=kafka-password:/etc/credstore/kafka-password");
        self.configure(jobs);
        self.systemctl("enable --now");
    }

    pub fn configure(&self, jobs: &[&Job]) {
        let mut config = format!(
            r#"listen = "127.0.0.1:9464"
            [clusters.main]
            bootstrap_server = "{}"
            [clusters.main.properties]
            "security.protocol" = "SASL_PLAINTEXT"
            "sasl.mechanism" = "SCRAM-SHA-512"
            "sasl.username" = "guest"
            "sasl.password" = {{ file = "/run/credentials/spark-offset-sync.service/kafka-password" }}
            "#,
            stack::var("GUEST_BOOTSTRAP")
        );
        for Job { name, path, .. } in jobs {
            config += &format!("[queries.{name}]\ncheckpoint = \"{path}\"\n");
        }
        self.write(CONFIG, &config);
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("--- the journal\n{}\n---", self.try_run("journalctl -q -n 60").1);
        } else {
            crate::support::daemon::assert_no_panic(&self.journal());
        }
    }
}

/// A checkpoint inside the machine, and its group as the host sees it.
pub struct Job {
    pub name: String,
    pub path: String,
    pub group: Group,
    topic: String,
}

impl Job {
    pub fn new(machine: &Machine, parent: &str) -> Self {
        let (kafka, name) = (Kafka::from_env(), unique("job"));
        let (path, topic) = (format!("{parent}/{name}"), kafka.new_topic(2));
        kafka.produce(&topic, &[100, 100]);
        machine.write(&format!("{path}/metadata"), &metadata_file());
        Self { group: kafka.group(&format!("spark-{name}")), name, path, topic }
    }

    /// Finishes a batch, and gives its offsets.
    pub fn finish(&self, machine: &Machine, batch: i64) -> Offsets {
        let offsets = offsets(&self.topic, &[10 + batch, 20 + batch]);
        machine.write(&format!("{}/offsets/{batch}", self.path), &offsets_file(&[&offsets]));
        machine.write(&format!("{}/commits/{batch}", self.path), COMMIT_FILE);
        offsets
    }

    #[track_caller]
    pub fn expect_sync_of(&self, machine: &Machine, batch: i64) {
        self.group.wait_for(&self.finish(machine, batch));
    }
}

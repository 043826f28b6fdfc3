//! The container image against a real broker. Run with `scripts/test image`.
//!
//! For every other store and login, run their suites with the image as `DAEMON_BINARY`.

#[path = "../support/mod.rs"]
mod support;

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::PathBuf;
use std::process::Command;

use support::checkpoint::Checkpoint;
use support::daemon::{self, Daemon};
use support::kafka::{Group, Kafka};
use support::{Offsets, offsets, report, stack, unique};
use tempfile::TempDir;

const OWN_USER: &str = "image";
/// As in the sidecar. The image has no name for it.
const SPARKS_USER: &str = "185:0";

fn image_root() -> PathBuf {
    PathBuf::from(stack::var("IMAGE_DIR")).join("root")
}

/// The image's entry point, where nothing but /dev/shm can be written.
fn container(user: &str) -> Command {
    let mut command = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/image/enter"));
    let sealed = daemon::command(&[]);
    command.env_clear().envs(sealed.get_envs().filter_map(|(name, value)| Some((name, value?))));
    command.args([&stack::var("IMAGE_DIR"), user]);
    command
}

struct Job {
    checkpoint: Checkpoint,
    topic: String,
    group: Group,
    secrets: TempDir,
}

impl Job {
    fn new() -> Self {
        let (kafka, checkpoint) = (Kafka::from_env(), Checkpoint::new(&unique("job")));
        let topic = kafka.new_topic(2);
        kafka.produce(&topic, &[9, 9]);
        let group = kafka.group(&checkpoint.group());
        Self { checkpoint, topic, group, secrets: TempDir::new().unwrap() }
    }

    fn finish(&self, batch: u8) -> Offsets {
        let offsets = offsets(&self.topic, &[1, 2].map(|first| first + i64::from(batch)));
        self.checkpoint.finish(batch.into(), &offsets);
        offsets
    }

    /// Puts a file where any user can read it, as a mounted Secret is.
    fn mount(&self, name: &str, content: impl AsRef<[u8]>) -> String {
        let path = self.secrets.path().join(name);
        fs::write(&path, content).unwrap();
        fs::set_permissions(&path, fs::Permissions::from_mode(0o444)).unwrap();
        path.to_str().unwrap().to_owned()
    }

    fn mount_from_stack(&self, name: &str) -> String {
        self.mount(name, fs::read(format!("{}/{name}", stack::var("SECURITY_DIR"))).unwrap())
    }

    #[track_caller]
    fn expect_commit(&self, mut container: Command, listener: &str, properties: &str) {
        let finished = self.finish(0);
        container
            .args(["run", "--once", self.checkpoint.location()])
            .args(["--bootstrap-server", &stack::var(&format!("{listener}_BOOTSTRAP"))])
            .args(["--command-config", &self.mount("client.properties", properties)]);
        Daemon::spawn(&mut container).wait().expect_code(0);
        assert_eq!(self.group.offsets(&finished), finished);
    }
}

#[test]
fn given_only_variables_it_commits_as_a_numeric_non_root_user_and_ends_on_sigterm() {
    let job = Job::new();
    let mut daemon = Daemon::spawn(
        container(OWN_USER)
            .env("SPARK_OFFSET_SYNC_CHECKPOINT", job.checkpoint.location())
            .env("SPARK_OFFSET_SYNC_BOOTSTRAP_SERVER", stack::var("KAFKA_BOOTSTRAP")),
    );
    job.group.wait_for(&job.finish(0));
    daemon.wait_for_log(&["syncing"]);

    let status = fs::read_to_string(format!("/proc/{}/status", daemon.pid())).unwrap();
    for line in ["Uid:\t65532\t65532", "Gid:\t65532\t65532", "CapEff:\t0000000000000000"] {
        assert!(status.contains(line), "{status}");
    }
    let program = fs::metadata(format!("/proc/{}/exe", daemon.pid())).unwrap();
    let in_image = fs::metadata(image_root().join("usr/local/bin/spark-offset-sync")).unwrap();
    assert_eq!(program.ino(), in_image.ino());
    let config = fs::read_to_string(image_root().with_file_name("config.json")).unwrap();
    assert!(config.contains(r#""User": "65532:65532""#), "{config}");

    let last = job.finish(1);
    daemon.stop("TERM").expect_code(0);
    assert_eq!(job.group.offsets(&last), last);
}

#[test]
fn kerberos_works_with_a_keytab_under_a_read_only_root_for_any_user() {
    for user in [OWN_USER, SPARKS_USER] {
        let (job, mut container) = (Job::new(), container(user));
        let realm = job.mount("krb5.conf", fs::read(stack::var("KRB5_CONFIG")).unwrap());
        container.env("KRB5_CONFIG", realm);
        let properties = format!(
            "security.protocol=SASL_PLAINTEXT\nsasl.mechanism=GSSAPI\n\
             sasl.kerberos.principal=kerberos\nsasl.kerberos.keytab={}",
            job.mount_from_stack("kerberos.keytab")
        );
        job.expect_commit(container, "KERBEROS", &properties);
    }
}

/// Its ciphers are in a module that OpenSSL loads at run time.
#[test]
fn mutual_tls_works_with_a_key_store_from_java_8() {
    let job = Job::new();
    let properties = format!(
        "security.protocol=SSL\nssl.truststore.location={}\nssl.truststore.password=secret-of-truststore\n\
         ssl.keystore.location={}\nssl.keystore.password=secret-of-keystore",
        job.mount_from_stack("trust.jks"),
        job.mount_from_stack("client-legacy.p12")
    );
    job.expect_commit(container(OWN_USER), "MUTUAL", &properties);
}

#[test]
fn it_has_the_public_authorities_but_no_compiler_and_no_way_to_become_root() {
    let root = image_root();
    let authorities = fs::read_to_string(root.join("etc/ssl/certs/ca-certificates.crt")).unwrap();
    assert!(authorities.matches("BEGIN CERTIFICATE").count() > 100);

    let output = |command: &mut Command| {
        let output = command.current_dir(&root).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    };
    let unwanted = ". -type f -perm /6000 -o -name cc -o -type f -name cargo -o -name Cargo.toml";
    assert_eq!(output(Command::new("find").args(unwanted.split(' '))), "");
    let sizes = ["-sml", "--apparent-size", ".", "--exclude", "./usr/local/bin"];
    let around = output(Command::new("du").args(sizes));
    let program = fs::metadata(root.join("usr/local/bin/spark-offset-sync")).unwrap().len() >> 20;
    report(&format!(
        "the program: {program} MiB; the rest: {} MiB",
        around.trim_matches(['.', '\t', '\n'])
    ));
}

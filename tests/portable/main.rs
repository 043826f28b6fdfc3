//! What `scripts/portable` makes, as users install it. Run it with `scripts/test portable`.

#[path = "../support/mod.rs"]
mod support;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use support::checkpoint::Checkpoint;
use support::daemon::{self, Daemon, Outcome};
use support::kafka::{Group, Kafka};
use support::{Offsets, offsets, stack, unique};
use tempfile::TempDir;

const FROM_WHEEL: &str = "venv/bin/spark-offset-sync";
const DEBIAN_BUNDLE: &str = "ssl/certs/ca-certificates.crt";
const RED_HAT_BUNDLE: &str = "pki/tls/certs/ca-bundle.crt";

fn installed(path: &str) -> PathBuf {
    Path::new(&stack::var("PORTABLE_DIR")).join(path)
}

fn security_file(name: &str) -> String {
    format!("{}/{name}", stack::var("SECURITY_DIR"))
}

/// A query that is 7 records behind, and a folder outside the checkout to run in.
struct Job {
    checkpoint: Checkpoint,
    group: Group,
    finished: Offsets,
    bootstrap: String,
    folder: TempDir,
}

impl Job {
    fn new(listener: &str, properties: &str) -> Self {
        let (kafka, topic) = (Kafka::from_env(), unique("topic"));
        kafka.create_topic(&topic, 1);
        kafka.produce(&topic, &[9]);
        let (checkpoint, finished) = (Checkpoint::new(&unique("job")), offsets(&topic, &[2]));
        checkpoint.finish(0, &finished);
        let folder = TempDir::new().unwrap();
        fs::write(folder.path().join("client.properties"), properties).unwrap();
        let bootstrap = stack::var(&format!("{listener}_BOOTSTRAP"));
        Self { group: kafka.group(&checkpoint.group()), checkpoint, finished, bootstrap, folder }
    }

    /// Logs in with SCRAM over TLS, and names no trust store.
    fn trusting_the_system() -> Self {
        let login = "security.protocol=SASL_SSL\nsasl.mechanism=SCRAM-SHA-512\n\
            sasl.username=scram\nsasl.password=secret-of-scram";
        Self::new("SCRAM", login)
    }

    fn command(&self, program: impl AsRef<Path>, arguments: &[&str]) -> Command {
        let mut command = Command::new(program.as_ref());
        let sealed = daemon::command(&[]);
        command
            .env_clear()
            .envs(sealed.get_envs().filter_map(|(name, value)| Some((name, value?))))
            .current_dir(&self.folder)
            .args(arguments)
            .args([self.checkpoint.location(), "--bootstrap-server", &self.bootstrap])
            .args(["--command-config", "client.properties"]);
        command
    }

    fn run(&self, program: &str, arguments: &[&str]) -> Outcome {
        Daemon::spawn(&mut self.command(installed(program), arguments)).wait()
    }

    /// One round on a machine whose `/etc` has just this authority, in the file `bundle`.
    fn sync_on_a_machine_with(&self, authority: &str, bundle: &str) -> Command {
        let etc = self.folder.path().join("etc");
        fs::create_dir_all(etc.join(bundle).parent().unwrap()).unwrap();
        fs::copy(security_file(authority), etc.join(bundle)).unwrap();
        fs::write(etc.join("hosts"), "127.0.0.1 localhost\n").unwrap();
        fs::write(etc.join("nsswitch.conf"), "hosts: files\n").unwrap();
        let enter = r#"mount --bind etc /etc && exec "$0" run --once "$@""#;
        let program = installed(FROM_WHEEL);
        let arguments = ["--map-root-user", "--mount", "sh", "-c", enter];
        self.command("unshare", &[&arguments[..], &[program.to_str().unwrap()]].concat())
    }

    #[track_caller]
    fn assert_commits(&self, command: &mut Command) {
        Daemon::spawn(command).wait().expect_code(0);
        assert_eq!(self.group.offsets(&self.finished), self.finished);
    }

    #[track_caller]
    fn assert_refuses(&self, command: &mut Command, words: &str) {
        let log = Daemon::spawn(command).wait().expect_code(1).stderr;
        assert!(log.contains(words), "{log}");
        assert!(self.group.offsets(&self.finished).is_empty());
    }
}

fn java_8_key_store() -> String {
    format!(
        "security.protocol=SSL\nssl.truststore.location={}\n\
         ssl.keystore.location={}\nssl.keystore.password=secret-of-keystore",
        security_file("trust.jks"),
        security_file("client-legacy.p12")
    )
}

#[test]
fn the_wheel_shows_and_commits_a_jobs_lag_over_mutual_tls_with_a_java_8_key_store() {
    let job = Job::new("MUTUAL", &java_8_key_store());
    let table = job.run(FROM_WHEEL, &["lag"]).expect_code(0).stdout;
    let lag = table.lines().nth(1).and_then(|row| row.split_whitespace().nth(2));
    assert_eq!(lag, Some("7"), "{table}");
    job.assert_commits(&mut job.command(installed(FROM_WHEEL), &["run", "--once"]));
}

#[test]
fn the_tarball_follows_a_job_with_no_library_but_the_old_glibc() {
    let job = Job::new("MUTUAL", &java_8_key_store());
    let daemon = Daemon::spawn(&mut job.command(installed("under-old-glibc"), &["run"]));
    job.group.wait_for(&job.finished);
    let maps = fs::read_to_string(format!("/proc/{}/maps", daemon.pid())).unwrap();
    let libraries: Vec<_> = maps.lines().filter(|line| line.contains(".so")).collect();
    assert!(libraries.iter().any(|line| line.ends_with("/libc-2.17.so")), "{maps}");
    assert!(libraries.iter().all(|line| line.ends_with("-2.17.so")), "{maps}");
    daemon.stop("TERM").expect_code(0);
}

#[test]
fn both_hold_the_same_binary_and_the_licences_of_what_is_in_it() {
    let read = |path| fs::read(installed(path)).unwrap();
    assert!(read(FROM_WHEEL) == read("tarball/spark-offset-sync"));
    let notices = String::from_utf8(read("tarball/THIRD-PARTY")).unwrap();
    for licence in ["-- openssl/LICENSE.txt", "-- librdkafka/LICENSE"] {
        assert!(notices.contains(licence), "{licence} is missing");
    }
}

#[test]
fn the_wheel_carries_the_python_listener() {
    let find = "import importlib.util as u; print(open(u.find_spec('spark_offset_sync').origin).read(), end='')";
    let found = Command::new(installed("venv/bin/python")).args(["-I", "-c", find]).output();
    let listener = include_str!("../../listener/spark_offset_sync.py");
    assert_eq!(String::from_utf8(found.unwrap().stdout).unwrap(), listener);
}

#[test]
fn the_systems_authorities_are_found_on_debian_and_on_red_hat() {
    for bundle in [DEBIAN_BUNDLE, RED_HAT_BUNDLE, "pki/ca-trust/extracted/pem/tls-ca-bundle.pem"] {
        let job = Job::trusting_the_system();
        job.assert_commits(&mut job.sync_on_a_machine_with("authority.crt", bundle));
    }
}

#[test]
fn a_certificate_that_the_system_does_not_vouch_for_is_refused_with_its_cause() {
    for bundle in [DEBIAN_BUNDLE, RED_HAT_BUNDLE, "nowhere"] {
        let job = Job::trusting_the_system();
        let mut command = job.sync_on_a_machine_with("other-authority.crt", bundle);
        job.assert_refuses(&mut command, "is not trusted");
    }
    let mut job = Job::trusting_the_system();
    job.bootstrap = job.bootstrap.replace("localhost", "127.0.0.1");
    let mut command = job.sync_on_a_machine_with("authority.crt", RED_HAT_BUNDLE);
    job.assert_refuses(&mut command, "is for another host name");
}

#[test]
fn ssl_cert_file_takes_the_place_of_the_systems_authorities() {
    let job = Job::trusting_the_system();
    let with = |system, named| {
        let mut command = job.sync_on_a_machine_with(system, DEBIAN_BUNDLE);
        command.env("SSL_CERT_FILE", security_file(named));
        command
    };
    job.assert_refuses(&mut with("authority.crt", "other-authority.crt"), "is not trusted");
    job.assert_commits(&mut with("other-authority.crt", "authority.crt"));
}

#[test]
fn librdkafkas_defaults_can_be_spelled_out() {
    let defaults = include_str!("../security/defaults/librdkafka.properties");
    let job = Job::new("MUTUAL", &format!("{defaults}{}", java_8_key_store()));
    job.assert_commits(&mut job.command(installed(FROM_WHEEL), &["run", "--once"]));
}

#[test]
fn kerberos_is_refused_with_where_to_get_it() {
    let job = Job::new("KERBEROS", "security.protocol=SASL_PLAINTEXT\nsasl.mechanism=GSSAPI");
    let said = job.run(FROM_WHEEL, &["check"]).expect_code(78).stderr;
    assert!(said.contains("the Debian package or the container image"), "{said}");
}

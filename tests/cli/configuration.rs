use tempfile::TempDir;

use crate::NO_BROKER;
use crate::support::checkpoint::Checkpoint;
use crate::support::daemon::{Daemon, command, run};

const EXAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/config/example.toml");

#[test]
fn the_example_is_valid_once_its_secret_is_there() {
    let mut check = command(&["check", "--offline", "--config", EXAMPLE]);
    let outcome = Daemon::spawn(&mut check).wait().expect_code(78);
    let message = outcome.stdout + &outcome.stderr;
    assert!(message.contains("example.toml: clusters.eu.properties: sasl.password: the variable KAFKA_EU_PASSWORD is not set"), "{message}");
    Daemon::spawn(check.env("KAFKA_EU_PASSWORD", "secret")).wait().expect_code(0);
}

#[test]
fn bad_usage_exits_2_and_bad_configuration_78() {
    run(&["run", "/a", "--poll-interval", "5"]).expect_code(2);
    run(&["inspect"]).expect_code(2);
    let folder = TempDir::new().unwrap();
    let file = folder.path().join("sync.toml");
    std::fs::write(&file, "[defaults]\ngruop = 'x'").unwrap();
    for (arguments, message) in [
        (vec!["--config", file.to_str().unwrap()], "sync.toml: defaults.gruop: unknown key"),
        (vec!["--config", "/nonexistent.toml"], "cannot read /nonexistent.toml"),
        (vec![], "no checkpoint to read"),
        (vec!["/a/orders", "/b/orders", "--group", "one"], "would share the group one"),
        (vec!["/checkpoints"], "leaves no name"),
        (vec!["dbfs:/checkpoints/orders"], "dbfs"),
    ] {
        let outcome = run(&[vec!["run", "--bootstrap-server", NO_BROKER], arguments].concat())
            .expect_code(78);
        assert!(outcome.stderr.contains(message), "{}", outcome.stderr);
    }
}

#[test]
fn variables_alone_run_a_sidecar_and_those_that_kubernetes_injects_do_no_harm() {
    let checkpoint = Checkpoint::new("orders");
    let mut once = command(&["run", "--once"]);
    once.envs([
        ("SPARK_OFFSET_SYNC_CHECKPOINT", checkpoint.location()),
        ("SPARK_OFFSET_SYNC_BOOTSTRAP_SERVER", NO_BROKER),
        ("SPARK_OFFSET_SYNC_GROUP", "lag-{name}"),
        ("SPARK_OFFSET_SYNC_PORT", "tcp://127.0.0.1:9464"),
        ("SPARK_OFFSET_SYNC_SERVICE_HOST", "127.0.0.1"),
        ("SPARK_OFFSET_SYNC_PORT_9464_TCP_PROTO", "tcp"),
    ]);
    let log = Daemon::spawn(&mut once).wait().expect_code(0).stderr;
    assert!(
        log.contains("group=lag-orders")
            && log.contains("waiting for the query's first Kafka offsets"),
        "{log}"
    );
}

#[test]
fn every_flag_has_a_variable() {
    for name in ["run", "lag", "check", "inspect", "groups", "forget"] {
        let help = run(&[name, "--help"]).expect_code(0).stdout;
        let flags = help
            .lines()
            .filter_map(|line| line.strip_prefix("      --"))
            .map(|line| line.split(' ').next().unwrap());
        for flag in flags {
            let variable = format!("SPARK_OFFSET_SYNC_{}", flag.to_uppercase().replace('-', "_"));
            assert!(help.contains(&variable), "{name} --{flag}");
        }
    }
}

#[test]
fn an_empty_variable_is_unset_and_one_is_true_and_a_near_miss_is_noted() {
    let mut check = command(&["check", "/job", "--bootstrap-server", "127.0.0.1:1"]);
    for unset in
        ["CONFIG", "GROUP", "STALL_AFTER", "TAKE_OVER", "LOG_LEVEL", "_DEFAULTS__POLL_INTERVAL"]
    {
        check.env(format!("SPARK_OFFSET_SYNC_{unset}"), "");
    }
    check.env("SPARK_OFFSET_SYNC_OFFLINE", "1").env("SPARK_OFFSET_SYNC_DRYRUN", "true");
    let outcome = Daemon::spawn(&mut check).wait().expect_code(0);
    assert!(outcome.stderr.contains("Did you mean SPARK_OFFSET_SYNC_DRY_RUN"), "{outcome:?}");
}

//! `check`, as far as it gets without Kafka.

use std::fs;

use tempfile::TempDir;

use crate::NO_BROKER;
use crate::support::daemon::{Daemon, command, run};

#[test]
fn broken_or_missing_hadoop_files_fail_offline_and_are_named() {
    let folder = TempDir::new().unwrap();
    let check = |location| {
        let mut check = command(&["check", "--offline", location, "--bootstrap-server", NO_BROKER]);
        Daemon::spawn(check.env("HADOOP_CONF_DIR", folder.path())).wait()
    };
    let (on_hdfs, site) = ("hdfs://127.0.0.1:1/jobs/*", folder.path().join("core-site.xml"));
    let missing = check(on_hdfs).expect_code(78).stderr;
    assert!(missing.contains("core-site.xml"), "{missing}");
    assert!(missing.contains(folder.path().to_str().unwrap()), "{missing}");

    fs::write(&site, "<configuration><property><name>fs.defaultFS</na").unwrap();
    let broken = check(on_hdfs).expect_code(78).stderr;
    assert!(broken.contains(&format!("{} cannot be used", site.display())), "{broken}");
    check("/jobs/orders").expect_code(0);

    fs::write(&site, "<configuration/>").unwrap();
    check(on_hdfs).expect_code(0);
}

#[test]
#[ignore = "takes seconds; .ci/run runs it"]
fn an_override_on_a_local_path_that_looks_like_a_databricks_volume_counts_as_used() {
    let folder = TempDir::new().unwrap();
    let file = folder.path().join("sync.toml");
    let config = r#"
        queries.orders.checkpoint = "file:/Volumes/no-such-disk/orders"
        overrides.used = { checkpoint = "file:/Volumes/no-such-disk/*", stall_after = "1h" }
        overrides.slip = { checkpoint = "file:/Volumes/no-such-disc/*", stall_after = "1h" }
    "#;
    fs::write(&file, config).unwrap();
    let check = ["check", "--config", file.to_str().unwrap(), "--bootstrap-server", NO_BROKER];
    let printed = run(&check).expect_code(1).stdout;
    assert!(printed.contains("overrides.slip covers no checkpoint"), "{printed}");
    assert!(!printed.contains("overrides.used"), "{printed}");
}

use std::process::Command;

use crate::machine::{CONFIG, Job, Machine};
use crate::support::stack;

#[test]
fn a_first_install_starts_nothing_and_brings_the_manual_and_examples() {
    let machine = Machine::new();
    let state = [machine.show("ActiveState"), machine.show("UnitFileState")];
    assert_eq!(state, ["inactive", "disabled"]);
    assert_eq!(machine.run("dpkg --verify spark-offset-sync"), "");
    machine.run(
        "cd /usr/share
        zgrep bootstrap man/man1/spark-offset-sync-run.1.gz
        zgrep -c librdkafka doc/spark-offset-sync/THIRD-PARTY.gz
        ls doc/spark-offset-sync/examples/{config.toml,alerts.yml,dashboard.json}
        ls bash-completion/completions/spark-offset-sync zsh/vendor-completions/_spark-offset-sync
        ls fish/vendor_completions.d/spark-offset-sync.fish",
    );
    machine.run(&format!(
        r"sed -i 's/^#\(\[\|checkpoint\)/\1/' {CONFIG}
        spark-offset-sync check --offline --config {CONFIG}"
    ));
}

#[test]
fn an_upgrade_restarts_with_the_users_configuration_which_only_a_purge_deletes() {
    let machine = Machine::new();
    let job = Job::new(&machine, "/srv");
    machine.start(&[&job]);
    job.expect_sync_of(&machine, 0);
    let config = || machine.run(&format!("cat {CONFIG}"));
    let (before, process) = (config(), machine.show("MainPID"));

    machine.run("dpkg --install /packages/*-2_amd64.deb");
    assert_eq!(config(), before);
    assert_eq!([machine.show("SubState"), machine.show("UnitFileState")], ["running", "enabled"]);
    assert_ne!(machine.show("MainPID"), process);
    job.expect_sync_of(&machine, 1);

    machine.run("dpkg --remove spark-offset-sync");
    assert_eq!(machine.show("MainPID"), "0");
    assert_eq!(config(), before);

    machine.run("dpkg --purge spark-offset-sync");
    assert_eq!(machine.run("find /etc /usr -name 'spark-offset-sync*' ! -name '*.service.d'"), "");
}

#[test]
fn lintian_finds_no_error() {
    // The package is not for Debian's archive, so it has no maintainer there and no changelog.
    let archive_only = "no-changelog,bogus-mail-host,root-in-contact";
    let mut lintian = Command::new("lintian");
    lintian.args(["--allow-root", "--fail-on", "error", "--suppress-tags", archive_only]);
    let output = lintian.arg(stack::var("PACKAGE")).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));
}

use crate::machine::{CONFIG, Job, Machine};
use crate::support::report;
use crate::support::wait::eventually;

/// A service that has committed its job's first batch.
fn syncing() -> (Machine, Job) {
    let machine = Machine::new();
    let job = Job::new(&machine, "/srv");
    let first = job.finish(&machine, 0);
    machine.start(&[&job]);
    job.group.wait_for(&first);
    (machine, job)
}

#[test]
fn it_syncs_without_privileges_with_a_password_from_a_credential_and_stops_cleanly() {
    let (machine, job) = syncing();
    job.expect_sync_of(&machine, 1);
    machine.wait_for("StatusText", "Queries: 1 syncing");

    let process = format!("/proc/{}", machine.show("MainPID"));
    assert_eq!(machine.run(&format!("stat -c %U {process}")), "spark-offset-sync");
    let status = machine.run(&format!("cat {process}/status"));
    for line in ["CapBnd:\t0000000000000000", "NoNewPrivs:\t1", "Seccomp:\t2"] {
        assert!(status.contains(line), "{status}");
    }
    let metrics = machine.run(
        r"printf 'GET /metrics HTTP/1.0\r\n\r\n' | socat -t 60 - TCP:127.0.0.1:9464,shut-none",
    );
    assert!(metrics.contains(&job.group.name), "{metrics}");

    let last = job.finish(&machine, 2);
    machine.systemctl("stop");
    assert_eq!(job.group.offsets(&last), last);
    assert_eq!(machine.show("Result"), "success");
    assert!(!machine.journal().contains("secret-of-guest"));
}

#[test]
fn it_is_ready_while_kafka_is_down_and_its_status_line_says_what_is_wrong() {
    let machine = Machine::new();
    let job = Job::new(&machine, "/srv");
    job.finish(&machine, 0);
    let config = format!(
        "clusters.main.bootstrap_server = '127.0.0.1:1'\nqueries.orders.checkpoint = '{}'",
        job.path
    );
    machine.write(CONFIG, &config);
    machine.systemctl("start");
    machine.wait_for("StatusText", "Queries: 1 failing (orders: kafka_unavailable)");
    assert_eq!([machine.show("SubState"), machine.show("NRestarts")], ["running", "0"]);
}

#[test]
fn a_reload_takes_a_good_configuration_and_refuses_a_bad_one_in_the_same_process() {
    let (machine, job) = syncing();
    let process = machine.show("MainPID");
    let added = Job::new(&machine, "/srv");
    machine.configure(&[&job, &added]);
    machine.systemctl("reload");
    added.expect_sync_of(&machine, 0);
    machine.wait_for("StatusText", "Queries: 2 syncing");

    machine.write(CONFIG, "lisen = ':9464'");
    machine.systemctl("reload");
    machine
        .wait_for("StatusText", "Queries: 2 syncing. The last reload was refused: see the journal");
    machine.wait_for_journal("lisen");
    added.expect_sync_of(&machine, 1);
    assert_eq!([machine.show("SubState"), machine.show("MainPID")], ["running".into(), process]);
}

#[test]
fn it_is_restarted_after_kill_9_and_carries_on() {
    let (machine, job) = syncing();
    machine.run(&format!("kill -9 {}", machine.show("MainPID")));
    job.expect_sync_of(&machine, 1);
    assert_eq!(machine.show("NRestarts"), "1");
}

#[test]
fn the_watchdog_spares_a_live_daemon_and_replaces_a_frozen_one() {
    let (machine, job) = syncing();
    let seconds = |property| machine.show(property).parse::<u64>().unwrap() / 1_000_000;
    assert_eq!(machine.show("WatchdogUSec"), "30s");
    let started = seconds("ActiveEnterTimestampMonotonic");
    eventually("the watchdog to be fed past its limit", || {
        (seconds("WatchdogTimestampMonotonic") > started + 30).then_some(())
    });
    assert_eq!(machine.show("NRestarts"), "0");

    machine.run(&format!("kill -STOP {}", machine.show("MainPID")));
    job.expect_sync_of(&machine, 1);
    assert_eq!(machine.show("NRestarts"), "1");
    machine.wait_for_journal("Watchdog timeout");
}

#[test]
fn a_bad_configuration_or_flag_fails_the_start_and_is_not_tried_again() {
    let machine = Machine::new();
    let expect_failure = |code: &str, message| {
        assert_ne!(machine.try_run("systemctl start spark-offset-sync").0, 0);
        // One that waits for a restart is in the state "auto-restart".
        assert_eq!([machine.show("SubState"), machine.show("ExecMainStatus")], ["failed", code]);
        machine.wait_for_journal(message);
    };
    expect_failure("78", "there is no checkpoint to read");
    machine.write(CONFIG, "lisen = ':9464'");
    expect_failure("78", "lisen");
    machine.edit_service("typo", "ExecStart=\nExecStart=/usr/bin/spark-offset-sync run --dry-rum");
    expect_failure("2", "--dry-rum");
}

#[test]
fn the_sandbox_shows_checkpoints_in_a_home_to_a_group_and_in_tmp_once_bound() {
    let machine = Machine::new();
    let jobs = ["/home/spark", "/tmp"].map(|parent| Job::new(&machine, parent));
    let [at_home, in_tmp] = &jobs;
    let hidden = in_tmp.finish(&machine, 0);
    machine.run("groupadd -f spark; chgrp spark /home/spark; chmod 750 /home/spark");
    machine.edit_service("group", "SupplementaryGroups=spark");
    machine.start(&[at_home, in_tmp]);
    at_home.expect_sync_of(&machine, 0);
    let line = format!("Queries: 1 syncing, 1 failing ({}: checkpoint_missing)", in_tmp.name);
    machine.wait_for("StatusText", &line);

    machine.edit_service("tmp", &format!("BindReadOnlyPaths={}", in_tmp.path));
    machine.systemctl("restart");
    in_tmp.group.wait_for(&hidden);
    for path in ["/srv", &at_home.path, &in_tmp.path] {
        let task = machine.show("MainPID");
        let options = machine.run(&format!("nsenter -m -t {task} findmnt -no OPTIONS -T {path}"));
        assert!(options.lines().last().unwrap().starts_with("ro,"), "{path}: {options}");
    }
}

#[test]
fn systemd_finds_no_fault_in_the_unit_and_scores_it_at_most_1_5() {
    let machine = Machine::new();
    let verify = "systemd-analyze verify --man=no --recursive-errors=no spark-offset-sync.service";
    assert_eq!(machine.run(verify), "");
    let table = machine.run("systemd-analyze security --threshold=15 spark-offset-sync.service");
    report(table.lines().last().unwrap());
}

//! The `lag` command.

use std::process::Command;

use serde_json::{Value, json};

use crate::jobs::{Fleet, ODD_NAME, ODD_NAME_SPELLED, Steady, delete_before, lag_of, now};
use crate::support::checkpoint::{Checkpoint, snapshot};
use crate::support::daemon::{self, Daemon};
use crate::support::kafka::Kafka;
use crate::support::site::Site;
use crate::support::wait::eventually;
use crate::support::{Offsets, offsets, unique};

fn column(query: &Value, name: &str) -> Offsets {
    let rows = query["partitions"].as_array().unwrap().iter().map(|row| {
        let topic = row["topic"].as_str().unwrap().to_owned();
        ((topic, row["partition"].as_i64().unwrap() as i32), row[name].as_i64().unwrap())
    });
    rows.collect()
}

fn offsets_by_kafkas_tool(kafka: &Kafka, topic: &str, time: &str) -> Offsets {
    let lines = kafka.tool("get-offsets", &["--topic", topic, "--time", time]);
    let rows = lines.lines().map(|line| {
        let cells: Vec<_> = line.split(':').collect();
        ((cells[0].to_owned(), cells[1].parse().unwrap()), cells[2].parse().unwrap())
    });
    rows.collect()
}

fn cells(table: &str) -> Vec<Vec<&str>> {
    table.lines().map(|line| line.split_whitespace().collect()).collect()
}

#[test]
fn lag_and_log_bounds_equal_those_of_kafkas_tools_and_nothing_is_written() {
    let (kafka, checkpoint) = (Kafka::from_env(), Checkpoint::new(&unique("job")));
    let topic = kafka.new_topic(4);
    kafka.produce(&topic, &[100, 50, 30, 0]);
    delete_before(&kafka, &offsets(&topic, &[10, 20]));
    let (finished, planned) = (offsets(&topic, &[40, 5, 30, 0]), offsets(&topic, &[60, 25, 30, 0]));
    checkpoint.finish(4, &finished);
    checkpoint.plan(5, &planned);
    let before = snapshot(checkpoint.path());

    let query = lag_of(&kafka.bootstrap, &checkpoint, 0);
    assert_eq!(snapshot(checkpoint.path()), before);
    assert_eq!(kafka.group(&checkpoint.group()).offsets(&finished), Offsets::new());
    assert_eq!(column(&query, "earliest"), offsets_by_kafkas_tool(&kafka, &topic, "earliest"));
    assert_eq!(column(&query, "latest"), offsets_by_kafkas_tool(&kafka, &topic, "latest"));
    assert_eq!((column(&query, "finished"), column(&query, "planned")), (finished, planned));
    assert_eq!(column(&query, "retention_margin_records"), offsets(&topic, &[30, 0, 30, 0]));
    assert_eq!(column(&query, "lost_records"), offsets(&topic, &[0, 15, 0, 0]));
    assert_eq!((&query["lag_records"], &query["lost_records"]), (&json!(105), &json!(15)));
    assert_eq!((&query["last_batch"]["id"], &query["planned_batch"]["id"]), (&json!(4), &json!(5)));

    let run = ["run", "--once", checkpoint.location(), "--bootstrap-server", &kafka.bootstrap];
    daemon::run(&run).expect_code(0);
    assert_eq!(column(&query, "lag_records"), kafka.describe(&checkpoint.group()).lag);
}

#[test]
fn describe_on_the_topic_is_the_only_permission_that_lag_needs() {
    let (kafka, checkpoint) = (Kafka::from_env(), Checkpoint::new(&unique("job")));
    let topic = kafka.new_topic(1);
    kafka.produce(&topic, &[9]);
    checkpoint.finish(0, &offsets(&topic, &[2]));
    assert!(lag_of(&kafka.bootstrap, &checkpoint, 0)["retention_margin_seconds"].is_number());

    let group = checkpoint.group();
    let allow = ["--add", "--allow-principal", "User:ANONYMOUS", "--operation", "Describe"];
    kafka.tool("acls", &[&allow[..], &["--topic", &topic]].concat());
    kafka.tool(
        "acls",
        &["--add", "--deny-principal", "User:ANONYMOUS", "--operation", "All", "--group", &group],
    );
    eventually("commits to be denied", || {
        let run = ["run", "--once", checkpoint.location(), "--bootstrap-server", &kafka.bootstrap];
        daemon::run(&run).stderr.contains("do not allow Read on group").then_some(())
    });

    let query = lag_of(&kafka.bootstrap, &checkpoint, 0);
    assert_eq!((&query["lag_records"], &query["retention_margin_records"]), (&json!(7), &json!(2)));
    assert!(query["lag_seconds"].as_f64().unwrap() > 0.0);
    assert_eq!(
        (&query["retention_margin_seconds"], &query["warnings"]),
        (&Value::Null, &json!([]))
    );
}

#[test]
fn the_table_is_aligned_worst_first_and_a_fresh_look_sees_a_stall() {
    let fleet = Fleet::new();
    let outcome = daemon::run(&[&["lag"], &fleet.arguments()[..]].concat()).expect_code(1);
    let rows = cells(&outcome.stdout);
    assert!(rows.iter().all(|row| row.len() == rows[0].len()), "{}", outcome.stdout);
    let starts: Vec<_> = rows.iter().map(|row| row[..3].join(" ")).collect();
    let expected = [
        "QUERY STATE LAG",
        "dead stalled 1800",
        "damaged failing:checkpoint_invalid ?",
        "behind running 3600",
        "current caught_up 0",
    ];
    assert_eq!(starts, expected);
    assert_eq!((rows[2][3], &rows[3][3][..2], rows[4][3]), ("?", "1h", "0s"));
    let last_columns: Vec<_> = outcome.stdout.lines().map(str::len).collect();
    assert!(last_columns.iter().all(|column| *column == last_columns[0]), "{}", outcome.stdout);
    assert!(outcome.stderr.contains("damaged/offsets/3"), "{}", outcome.stderr);
}

#[test]
fn where_the_lag_cannot_be_told_it_is_unknown_with_the_reason() {
    let kafka = Kafka::from_env();
    let topic = kafka.new_topic(1);
    kafka.produce(&topic, &[5]);
    for (bootstrap, finished, reason) in [
        ("127.0.0.1:1", Some(offsets(&topic, &[1])), "kafka_unavailable"),
        (&kafka.bootstrap, Some(offsets(&unique("absent"), &[1])), "topic_missing"),
        (&kafka.bootstrap, Some(offsets(&topic, &[6])), "past_log_end"),
        (&kafka.bootstrap, None, "checkpoint_missing"),
    ] {
        let checkpoint = Checkpoint::absent("job");
        if let Some(finished) = finished {
            checkpoint.create();
            checkpoint.finish(0, &finished);
        }
        let query = lag_of(bootstrap, &checkpoint, 1);
        assert_eq!(
            (&query["state"], &query["problem"]["reason"]),
            (&json!("failing"), &json!(reason))
        );
        for figure in ["lag_records", "lag_seconds", "lost_records", "catch_up_seconds"] {
            assert_eq!(query[figure], Value::Null, "{figure} with {reason}");
        }
    }
}

#[test]
fn a_job_without_offsets_waits_and_a_topic_of_another_system_is_only_a_warning() {
    let (kafka, checkpoint) = (Kafka::from_env(), Checkpoint::new("job"));
    let query = lag_of(&kafka.bootstrap, &checkpoint, 0);
    assert_eq!((&query["state"], &query["lag_records"]), (&json!("waiting"), &Value::Null));

    let topic = kafka.new_topic(1);
    kafka.produce(&topic, &[5]);
    let mut finished = offsets(&topic, &[1]);
    finished.extend(offsets(&unique("absent"), &[7]));
    checkpoint.finish(0, &finished);
    let query = lag_of(&kafka.bootstrap, &checkpoint, 0);
    assert_eq!((&query["state"], &query["lag_records"]), (&json!("running"), &json!(4)));
    assert_eq!(query["warnings"][0]["reason"], "topic_missing");
}

#[test]
fn an_odd_name_stays_text_in_the_tables_the_json_and_the_log() {
    let fleet = Fleet::new();
    let second = format!("{ODD_NAME}2");
    let config = fleet.configure("", &[(ODD_NAME, "behind"), (&second, "damaged")]);
    let table = daemon::run(&["lag", "--config", &config, "--partitions"]).expect_code(1);
    let json = daemon::run(&["lag", "--config", &config, "--format", "json"]).expect_code(1);
    for text in [&table.stdout, &table.stderr, &json.stdout] {
        assert!(!text.contains(['\x1b', '\u{9b}', '\u{202e}']), "{text:?}");
    }
    assert_eq!(table.stdout.lines().filter(|line| line.starts_with(ODD_NAME_SPELLED)).count(), 3);
    assert_eq!(table.stdout.lines().count(), 6, "{}", table.stdout);
    assert!(table.stderr.contains(ODD_NAME_SPELLED), "{}", table.stderr);
    assert_eq!(
        serde_json::from_str::<Value>(&json.stdout).unwrap()["queries"][1]["name"],
        ODD_NAME
    );
}

#[test]
fn watch_prints_a_line_of_json_again_and_again_and_commits_nothing() {
    let (kafka, checkpoint) = (Kafka::from_env(), Checkpoint::new(&unique("job")));
    let topic = kafka.new_topic(1);
    kafka.produce(&topic, &[10]);
    let cluster = ["--bootstrap-server", &kafka.bootstrap];
    let watch = ["lag", "--watch", "--format", "json", checkpoint.location()];
    let watcher = Daemon::start(&[&watch[..], &cluster].concat());
    for (batch, finished, state) in [(0, 3, "running"), (1, 10, "caught_up")] {
        checkpoint.finish(batch, &offsets(&topic, &[finished]));
        eventually("a line with the new lag", || {
            let report: Value = serde_json::from_str(watcher.stdout().lines().last()?).ok()?;
            let query = &report["queries"][0];
            (query["lag_records"] == 10 - finished && query["state"] == state).then_some(())
        });
    }
    watcher.stop("TERM");
    assert_eq!(kafka.group(&checkpoint.group()).offsets(&offsets(&topic, &[0])), Offsets::new());
}

/// What a terminal of this width shows of stdout. `script` supplies the pseudo-terminal.
fn on_terminal(columns: usize, arguments: &[&str]) -> String {
    let lag = daemon::command(arguments);
    let words = [lag.get_program()].into_iter().chain(lag.get_args());
    let words: Vec<_> = words.map(|word| format!("'{}'", word.display())).collect();
    let line = format!("stty cols {columns} rows 40; {} 2>/dev/null", words.join(" "));
    let mut script = Command::new("script");
    script.env_clear().envs(lag.get_envs().filter_map(|(name, value)| Some((name, value?))));
    script.args(["--quiet", "--command", &line, "/dev/null"]);
    Daemon::spawn(&mut script).wait().expect_code(0).stdout.replace('\r', "")
}

fn first_column(table: &str) -> Vec<&str> {
    cells(table).iter().skip(1).map(|row| row[0]).collect()
}

#[test]
fn a_terminal_gets_the_most_useful_columns_that_fit_and_a_pipe_gets_all() {
    let fleet = Fleet::new();
    let arguments = [&["lag", "--partitions"], &fleet.arguments()[..]].concat();
    let all =
        "QUERY STATE LAG BEHIND CATCH-UP MARGIN LOST BATCH FINISHED RUNNING GROUP CLUSTER NEXT-RUN";
    for (columns, headings) in [
        (200, all),
        (100, "QUERY STATE LAG BEHIND CATCH-UP MARGIN LOST BATCH FINISHED RUNNING"),
        (80, "QUERY STATE LAG BEHIND CATCH-UP MARGIN FINISHED"),
        (50, "QUERY STATE LAG BEHIND"),
        (36, "QUERY STATE BEHIND"),
    ] {
        let shown = on_terminal(columns, &arguments);
        assert!(shown.lines().all(|line| line.chars().count() <= columns), "{columns}:\n{shown}");
        let (queries, partitions) = shown.split_once("\n\n").unwrap();
        assert_eq!(cells(queries)[0].join(" "), headings, "{columns}:\n{shown}");
        assert_eq!(first_column(queries), Fleet::NAMES);
        assert!(cells(partitions)[1].contains(&"1800"), "{columns}:\n{shown}");
    }
    let piped = Daemon::spawn(daemon::command(&arguments).env("COLUMNS", "40")).wait();
    assert_eq!(cells(&piped.stdout)[0].join(" "), all);
}

#[test]
fn filter_and_state_choose_the_same_queries_as_in_the_api() {
    let fleet = Fleet::new();
    let site = Site::start(&fleet.arguments());
    site.wait_for_states(&Fleet::STATES);
    let by_topic = format!("filter={}", fleet.topic);
    for (choice, expected, code) in [
        ("filter=/DEAD", &["dead"][..], 0),
        (&by_topic, &["dead", "behind", "current"], 0),
        ("filter=/damaged", &["damaged"], 1),
        ("filter=/behind /DEAD", &[], 0),
        ("filter=DEFAULT /behind", &["behind"], 0),
        ("filter=no-such-text", &[], 0),
        ("filter=/behind&state=running", &["behind"], 0),
        // The damaged one may be stalled too, for all that can be told.
        ("state=stalled", &["dead"], 1),
    ] {
        let flags: Vec<_> = choice.split('&').map(|pair| format!("--{pair}")).collect();
        let lag = |format| {
            let mut command = daemon::command(&["lag", "--format", format]);
            Daemon::spawn(command.args(fleet.arguments()).args(&flags)).wait().expect_code(code)
        };
        let table = lag("table");
        assert_eq!(first_column(&table.stdout), expected, "{choice}");
        assert_eq!(table.stderr.contains("query=damaged"), code == 1, "{choice}: {table:?}");
        assert_eq!(table.stderr.contains("in_batch"), expected.contains(&"dead"), "{table:?}");

        let from_api = site.get(&format!("/api/v1/queries?{choice}")).json();
        let from_lag: Value = serde_json::from_str(&lag("json").stdout).unwrap();
        for document in [&from_api, &from_lag] {
            let names = document["queries"].as_array().unwrap().iter().map(|it| &it["name"]);
            assert_eq!(Vec::from_iter(names), expected, "{choice}");
        }
        assert_eq!(from_lag["matched"], from_api["matched"]);
    }
    let refused = daemon::run(&["lag", "/job", "--state", "stuck"]).expect_code(2).stderr;
    assert!(refused.contains("failing, stalled, running"), "{refused}");
}

#[test]
fn a_name_stands_for_a_query_a_job_or_a_group_of_the_configuration() {
    let fleet = Fleet::new();
    fleet.job("scorer/v2").finish(0, &fleet.at(7200));
    let glob = format!("[queries.all]\ncheckpoint = '{}*'", fleet.glob);
    let config = fleet.configure(&glob, &[("orders", "behind")]);
    let lag = |names: &[&str]| daemon::run(&[&["lag", "--config", &config], names].concat());
    for (names, expected) in [
        (&["orders"][..], &["orders"][..]),
        (&["current"], &["current"]),
        (&["orders", "dead"], &["dead", "orders"]),
        (&[&*fleet.group("behind")], &["orders"]),
        (&["scorer"], &["scorer.v2"]),
        (&["spark-scorer.v2"], &["scorer.v2"]),
    ] {
        let outcome = lag(names).expect_code(0);
        assert_eq!(first_column(&outcome.stdout), expected);
        assert!(!outcome.stderr.contains("damaged"), "{}", outcome.stderr);
    }
    let unknown = lag(&["ordres"]).expect_code(1);
    assert!(
        unknown.stdout.is_empty() && unknown.stderr.contains("one of: orders, "),
        "{unknown:?}"
    );

    let watcher = Daemon::start(&["lag", "current", "--config", &config, "--watch"]);
    eventually("a table with the one query", || {
        let printed = watcher.stdout();
        printed.split("\n\n").any(|table| first_column(table) == ["current"]).then_some(())
    });
}

#[test]
fn a_name_that_a_failed_scan_may_hide_is_not_called_unknown() {
    let fleet = Fleet::new();
    let glob = fleet.folder.path().join("not-mounted/*");
    let config = fleet.configure(&format!("[queries.all]\ncheckpoint = {glob:?}"), &[]);
    let said = daemon::run(&["lag", "orders", "--config", &config]).expect_code(1).stderr;
    assert!(said.contains("perhaps because") && said.contains("not-mounted"), "{said}");
}

#[test]
fn a_bare_word_is_still_a_path_if_a_checkpoint_lies_there_or_no_query_is_configured() {
    let fleet = Fleet::new();
    let config = fleet.configure("", &[("dead", "behind")]);
    let lag = |arguments: &[&str]| {
        let mut command = daemon::command(&[&["lag"], arguments].concat());
        Daemon::spawn(command.current_dir(fleet.folder.path())).wait().stdout
    };
    assert_eq!(cells(&lag(&["dead", "--config", &config]))[1][..3], ["dead", "stalled", "1800"]);
    let absent = lag(&["absent", "--bootstrap-server", &fleet.bootstrap]);
    assert_eq!(cells(&absent)[1][..2], ["absent", "failing:checkpoint_missing"]);
}

#[test]
fn a_job_that_is_about_to_lose_records_comes_before_nightly_jobs_which_show_their_next_run() {
    let fleet = Fleet::new();
    fleet.nightly("more/healthy", 20.5);
    fleet.nightly("more/late", 24.5);
    // It has slowed to a record a minute, and is an hour behind on a topic that keeps 70 minutes.
    let crawling = Steady { records: 1, every: 60.0, took: 59.0 };
    crawling.write(&fleet.job("more/losing"), 9, &fleet.at(3600), now());
    Kafka::from_env().set_retention(&fleet.topic, &(70 * 60_000).to_string());
    let glob = format!("{}/more/*", fleet.folder.path().display());
    let lag =
        || daemon::run(&["lag", &glob, "--bootstrap-server", &fleet.bootstrap]).expect_code(0);
    let table =
        eventually("the retention", || Some(lag()).filter(|it| it.stderr.contains("loss_near")));
    let rows = cells(&table.stdout);
    let rows =
        Vec::from_iter(rows.iter().map(|row| [row[0], row[1], &row[12][..row[12].len().min(6)]]));
    assert_eq!(rows[1], ["losing", "running", "-"], "{table:?}");
    assert_eq!(rows[2], ["late", "running", "late:3"], "{table:?}");
    assert_eq!(
        (&rows[3][..2], &rows[3][2][..3]),
        (&["healthy", "running"][..], "3h2"),
        "{table:?}"
    );
}

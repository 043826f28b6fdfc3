//! One glob over a company's jobs, on two clusters.

mod lake;
#[path = "../support/mod.rs"]
mod support;

use std::collections::BTreeMap;

use lake::Lake;
use serde_json::{Value, json};
use support::checkpoint::Checkpoint;
use support::kafka::Kafka;
use support::queries::{Driver, source};
use support::spark::Submit;
use support::wait::eventually_eq;
use support::{daemon, offsets, stack};

#[test]
fn each_of_sparks_layouts_gets_one_stable_group_on_the_right_cluster() {
    let lake = Lake::new();
    let (eu, us) = (&lake.eu, &lake.us);
    let mut site = lake.daemon();
    let driver = Driver::start(Submit::connect(), &[]);
    let order = |kafka: &Kafka, name: &str, mut order: Value| {
        order["source"] = source(&kafka.bootstrap, "subscribe", &lake.topic(kafka, name));
        order["name"] = name.into();
        order
    };
    let unnamed = order(eu, "views", json!({ "default_location": lake.path("growth") }));
    let mut scorer = order(eu, "scores", json!({ "checkpoint": lake.path("fraud/scorer/v9") }));
    lake.topic(us, "mirrored");
    for order in [
        &order(eu, "invoices", json!({ "checkpoint": lake.path("finance/invoices") })),
        &order(us, "refunds", json!({ "checkpoint": lake.path("finance/refunds/_checkpoint") })),
        &order(
            us,
            "clicks",
            json!({ "default_location": lake.path("growth"), "query_name": "clicks" }),
        ),
        &order(eu, "mirrored", json!({ "checkpoint": lake.path("ops/mirrored") })),
        &unnamed,
        &scorer,
    ] {
        driver.order(order);
    }
    driver.wait_for_orders();
    let (table, events) = (lake.prefix.replace('-', "_"), lake.topic(us, "events"));
    lake.run_pipeline(&table, &events, &[]);

    let (views, flow) = (format!("growth.{}-views", lake.prefix), format!("etl.default.{table}"));
    let on_eu = ["finance.invoices", "fraud.scorer", &views];
    let on_us = [&flow, "finance.refunds", "growth.clicks"];
    let on = |cluster, jobs: [&str; 3]| jobs.map(|job| (job.to_owned(), [cluster, "caught_up"]));
    let mut jobs: BTreeMap<_, _> = on("eu", on_eu).into_iter().chain(on("us", on_us)).collect();
    lake.wait_for(&site, &jobs);
    let refused =
        site.wait_for("the mirrored job", |it| it["problem"]["reason"] == "cluster_unknown");
    assert!(refused["problem"]["message"].as_str().unwrap().contains("eu and us"), "{refused}");
    let invoices = site.wait_for("invoices", |it| it["name"] == "finance.invoices");
    assert_eq!(
        json!([invoices["labels"], invoices["stall_after_seconds"], invoices["max_lag_seconds"]]),
        json!([{ "team": "finance" }, 93_600.0, 108_000.0])
    );

    // A new release folder, a restart into a new UUID folder, and a full refresh.
    scorer["checkpoint"] = lake.path("fraud/scorer/v10").into();
    driver.order(&scorer);
    driver.order(&unnamed);
    driver.wait_for_orders();
    let growing = [(eu, "scores", on_eu[1]), (eu, "views", on_eu[2]), (us, "events", on_us[0])];
    growing
        .iter()
        .for_each(|(kafka, topic, _)| kafka.produce(&format!("{}-{topic}", lake.prefix), &[5]));
    lake.run_pipeline(&table, &events, &["--full-refresh-all"]);
    for (kafka, topic, job) in growing {
        kafka
            .group(&format!("{}-{job}", lake.prefix))
            .wait_for(&offsets(&format!("{}-{topic}", lake.prefix), &[15]));
    }
    let retired = |site: &support::site::Site| {
        site.queries()
            .iter()
            .filter(|it| it["state"] == "retired" && it["superseded_by"].is_string())
            .count()
    };
    for _before_and_after_a_restart in 0..2 {
        lake.wait_for(&site, &jobs);
        eventually_eq("the old releases to retire", &3, || retired(&site));
        site.daemon.stop("KILL");
        site = lake.daemon();
    }
    let check = lake.run(&["check"]).expect_code(1).stdout;
    assert!(
        check.contains("is us: its group bears the job's mark on us")
            && check.contains("1 failure"),
        "{check}"
    );

    // One cluster goes down. A new job on the other must wait, and the old ones there go on.
    stack::call(&["stack_stop", "other"]);
    site.daemon.stop("KILL");
    let site = lake.daemon();
    let new_topic = lake.topic(eu, "new");
    Checkpoint::at(lake.path("ops/new")).finish(0, &offsets(&new_topic, &[10]));
    let waiting =
        site.wait_for("the new job", |it| it["name"] == "ops.new" && it["problem"].is_object());
    assert!(
        waiting["problem"]["message"].as_str().unwrap().contains("waits for cluster us"),
        "{waiting}"
    );
    eu.produce(&format!("{}-scores", lake.prefix), &[5]);
    eu.group(&format!("{}-fraud.scorer", lake.prefix))
        .wait_for(&offsets(&format!("{}-scores", lake.prefix), &[20]));
    assert_eq!(lake.jobs_on(eu), on_eu);

    stack::call(&["stack_rerun", "other"]);
    jobs.insert("ops.new".into(), ["eu", "caught_up"]);
    lake.wait_for(&site, &jobs);
    assert_eq!(
        (lake.jobs_on(eu), lake.jobs_on(us)),
        (
            [&on_eu[..], &["ops.new"]].concat().iter().map(|it| it.to_string()).collect(),
            on_us.map(String::from).into()
        )
    );
    drop((site, driver));

    a_path_gets_the_globs_settings_and_leftovers_can_be_forgotten(&lake);
}

/// Part of the test above, which takes a cluster down.
fn a_path_gets_the_globs_settings_and_leftovers_can_be_forgotten(lake: &Lake) {
    lake.us.produce(&format!("{}-refunds", lake.prefix), &[580]);
    let old_checkpoint = Checkpoint::at(lake.path("finance/late/v1"));
    old_checkpoint.finish(0, &offsets(&format!("{}-refunds", lake.prefix), &[10]));
    let lag =
        lake.run(&["lag", old_checkpoint.location(), "--format", "json"]).expect_code(0).stdout;
    let query = &serde_json::from_str::<Value>(&lag).unwrap()["queries"][0];
    let group = format!("{}-finance.late", lake.prefix);
    assert_eq!(
        json!([query["group"], query["kafka_cluster"], query["lag_records"]]),
        json!([group, "us", 580])
    );
    lake.run(&["run", "--once", old_checkpoint.location()]).expect_code(0);

    old_checkpoint.delete();
    std::fs::remove_dir_all(lake.path("growth/clicks")).unwrap();
    let groups = lake.run(&["groups"]).expect_code(0).stdout;
    let row = groups
        .lines()
        .find(|line| line.starts_with(&format!("{}-fraud.scorer ", lake.prefix)))
        .unwrap();
    assert!(
        row.contains(" eu ") && row.contains(" fraud.scorer.v10 ") && row.ends_with('Z'),
        "{groups}"
    );
    let command =
        groups.lines().find(|line| line.contains(" forget ") && line.contains(&group)).unwrap();
    daemon::run(&Vec::from_iter(command.split_whitespace().skip(1))).expect_code(0);
    assert_eq!(lake.jobs_on(&lake.us).len(), 2);
    assert_eq!(lake.jobs_on(&lake.eu).len(), 4);
}

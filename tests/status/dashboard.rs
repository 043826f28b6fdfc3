//! The dashboard's queries, put to a real Prometheus as Grafana would put them.

use std::collections::BTreeMap;

use serde_json::Value;
use tempfile::NamedTempFile;

use crate::jobs::{Fleet, finish_at, now, plan_at};
use crate::prometheus::{ask_prometheus, call_api, scrape};
use crate::support::site::Site;
use crate::support::unique;
use crate::support::wait::{eventually, eventually_eq};

pub const DASHBOARD: &str = include_str!("../../deploy/grafana/dashboard.json");

/// The fleet, and jobs that fall behind, are past their `max_lag`, and read no Kafka.
struct Board {
    dashboard: Value,
    cluster: String,
    team: &'static str,
    _running: (NamedTempFile, Site, Fleet),
}

impl Board {
    fn new() -> Self {
        let (fleet, cluster) = (Fleet::new(), unique("cluster"));
        // A record a second arrives, and in five minutes these finish 30 and 900.
        for (name, planned) in [("slow", 3630), ("late", 4500)] {
            let job = fleet.job(name);
            finish_at(&job, 1, &fleet.at(3600), now() - 290.0);
            plan_at(&job, 2, &fleet.at(planned), now());
        }
        let files = fleet.job("files");
        files.write("offsets/0", "v1\n{\"batchWatermarkMs\":0}\n{\"logOffset\":3}");
        files.commit(0);

        let (folder, config) = (fleet.folder.path(), fleet.folder.path().join("sync.toml"));
        let late = folder.join("late");
        let text = format!(
            "defaults.labels.team = 'ads'\n\
             overrides.late = {{ checkpoint = {late:?}, max_lag = '10m', labels.team = 'risk' }}"
        );
        std::fs::write(&config, text).unwrap();
        let more = ["--cluster", &cluster, "--config", config.to_str().unwrap()];
        let site = Site::start(&[&fleet.arguments()[..], &more].concat());
        let dashboard = serde_json::from_str(DASHBOARD).unwrap();
        Self { dashboard, cluster, team: ".*", _running: (scrape(&site), site, fleet) }
    }

    fn panels(&self) -> &[Value] {
        self.dashboard["panels"].as_array().unwrap()
    }

    fn panel(&self, title: &str) -> &Value {
        self.panels().iter().find(|panel| panel["title"] == title).expect(title)
    }

    fn fill_in(&self, expression: &str) -> String {
        let variables = [
            ("$kafka_cluster", &*self.cluster),
            ("$label", "team"),
            ("$value", self.team),
            ("$query", ".*"),
            ("$__rate_interval", "1m"),
            ("$__range", "10s"),
        ];
        variables.iter().fold(expression.into(), |text, (name, value)| text.replace(name, value))
    }

    /// Each series' labels, and its newest value.
    fn ask(&self, target: &Value) -> Vec<(Value, String)> {
        let expression = self.fill_in(target["expr"].as_str().unwrap());
        let [start, end] = [now() - 10.0, now()].map(|time| time.floor().to_string());
        let range = [("query", &*expression), ("start", &start), ("end", &end), ("step", "1")];
        let all = match target["instant"] == true {
            true => ask_prometheus(&expression),
            false => call_api("query_range", &range)["result"].as_array().unwrap().clone(),
        };
        let newest = all.iter().map(|series| {
            let point =
                series["values"].as_array().map_or(&series["value"], |it| it.last().unwrap());
            (series["metric"].clone(), point[1].as_str().unwrap().to_owned())
        });
        newest.collect()
    }

    fn counts(&self) -> [String; 4] {
        ["Jobs stalled or failed", "Behind or at risk", "Healthy", "Sync failing"]
            .map(|title| self.ask(&self.panel(title)["targets"][0]).pop().unwrap_or_default().1)
    }

    /// Each query with the words that `mappings` give its value: the highest first, then by name.
    fn in_words(&self, target: &Value, mappings: &Value) -> Vec<String> {
        let mut rows = self.ask(target);
        rows.sort_by_key(|(labels, value)| {
            (-value.parse::<i32>().unwrap(), text(&labels["query"]))
        });
        let rows = rows.iter().map(|(labels, value)| {
            format!("{}: {}", text(&labels["query"]), text(&mappings[0]["options"][value]["text"]))
        });
        rows.collect()
    }

    fn column(&self, heading: &str) -> Vec<String> {
        let table = self.panel("Queries");
        let headings = &table["transformations"][1]["options"]["renameByName"];
        let target = find(&table["targets"], |it| {
            headings[format!("Value #{}", text(&it["refId"]))] == heading
        });
        let style =
            find(&table["fieldConfig"]["overrides"], |it| it["matcher"]["options"] == heading);
        self.in_words(target, &find(&style["properties"], |it| it["id"] == "mappings")["value"])
    }
}

fn text(value: &Value) -> String {
    value.as_str().unwrap().into()
}

fn find(list: &Value, is_it: impl Fn(&Value) -> bool) -> &Value {
    list.as_array().unwrap().iter().find(|it| is_it(it)).unwrap()
}

#[test]
fn every_panel_and_variable_has_data() {
    let board = Board::new();
    for panel in board.panels() {
        for target in panel["targets"].as_array().unwrap() {
            eventually(&format!("data for {} {}", panel["title"], target["refId"]), || {
                board.ask(target).into_iter().find(|(_, value)| value != "NaN")
            });
        }
    }
    let variables = &board.dashboard["templating"]["list"];
    for (name, expected) in
        [("kafka_cluster", &*board.cluster), ("value", "risk"), ("query", "dead")]
    {
        let query = board.fill_in(&text(&find(variables, |it| it["name"] == name)["query"]));
        let arguments = query.strip_prefix("label_values(").unwrap().strip_suffix(')').unwrap();
        let (series, label) = arguments.rsplit_once(", ").unwrap();
        let values = call_api(&format!("label/{label}/values"), &[("match[]", series)]);
        assert!(values.as_array().unwrap().contains(&expected.into()), "{name}: {values}");
    }
}

#[test]
fn a_job_that_falls_behind_is_not_healthy_and_the_table_has_the_worst_first_with_its_cause() {
    let mut board = Board::new();
    eventually_eq("the counts", &["1", "2", "2", "1"].map(String::from), || board.counts());
    let states = [
        "damaged: failing",
        "dead: stalled",
        "late: running, at risk",
        "slow: running, falling behind",
        "behind: running",
        "current: caught up",
        "files: no Kafka source",
    ];
    eventually_eq("the states", &states.map(String::from).into(), || board.column("State"));
    let trends = board.column("Trend");
    assert_eq!(trends[0], "slow: falling behind");
    assert_eq!(trends.last().unwrap(), "late: catching up");

    let causes = board.ask(&board.panel("Queries")["targets"][1]).into_iter();
    let causes: BTreeMap<_, _> =
        causes.map(|(it, _)| (text(&it["query"]), text(&it["cause"]))).collect();
    let expected =
        [("damaged", "checkpoint_invalid"), ("dead", "in_batch"), ("late", "max_lag_exceeded")];
    assert_eq!(causes, expected.map(|(query, cause)| (query.into(), cause.into())).into());

    let timeline = board.panel("State over time");
    eventually_eq(
        "the timeline",
        &Vec::from_iter(states[..4].iter().map(|it| it.to_string())),
        || {
            board
                .in_words(&timeline["targets"][0], &timeline["fieldConfig"]["defaults"]["mappings"])
        },
    );

    board.team = "risk";
    assert_eq!(board.counts(), ["0", "1", "0", "0"]);
    assert_eq!(board.column("State"), ["late: running, at risk"]);
    let about_queries =
        board.panels().iter().flat_map(|panel| panel["targets"].as_array().unwrap());
    for (labels, _) in about_queries.flat_map(|target| board.ask(target)) {
        assert!(labels["query"].is_null() || labels["query"] == "late", "{labels}");
    }
}

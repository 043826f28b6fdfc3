//! The dashboard's queries, put to a real Prometheus as Grafana would put them, and its table,
//! drawn by Grafana's own code.

use serde_json::{Value, json};
use tempfile::NamedTempFile;

use crate::browser::Browser;
use crate::jobs::{Fleet, Steady, now};
use crate::prometheus::{ask_prometheus, call_api, scrape};
use crate::support::site::Site;
use crate::support::wait::{eventually, eventually_eq};
use crate::support::{report, stack, unique};

pub const DASHBOARD: &str = include_str!("../../deploy/grafana/dashboard.json");

/// The fleet, and jobs that fall behind, are past their `max_lag`, and read no Kafka.
struct Board {
    dashboard: Value,
    cluster: String,
    team: &'static str,
    running: (NamedTempFile, Site, Fleet),
}

impl Board {
    fn new() -> Self {
        let (fleet, cluster) = (Fleet::new(), unique("cluster"));
        // A record a second arrives, and in 200 seconds these finish 20 and 400.
        for (name, records, end) in [("slow", 20, 6900), ("late", 400, 3600)] {
            Steady { records, every: 200.0, took: 50.0 }.write(
                &fleet.job(name),
                8,
                &fleet.at(end),
                now(),
            );
        }
        // A glob without a match has no group.
        let absent = format!("{}/absent/*", fleet.folder.path().display());
        let files = fleet.job("files");
        files.write("offsets/0", "v1\n{\"batchWatermarkMs\":0}\n{\"logOffset\":3}");
        files.commit(0);

        let (folder, config) = (fleet.folder.path(), fleet.folder.path().join("sync.toml"));
        let [late, files] = ["late", "files"].map(|name| folder.join(name));
        let text = format!(
            "defaults.labels.team = 'ads'\n\
             overrides.late = {{ checkpoint = {late:?}, max_lag = '10m', labels.team = 'risk' }}\n\
             overrides.files = {{ checkpoint = {files:?}, labels.team = 'none' }}"
        );
        std::fs::write(&config, text).unwrap();
        let more = [&absent, "--cluster", &cluster, "--config", config.to_str().unwrap()];
        let site = Site::start(&[&more[..1], &fleet.arguments(), &more[1..]].concat());
        let dashboard = serde_json::from_str(DASHBOARD).unwrap();
        Self { dashboard, cluster, team: ".*", running: (scrape(&site), site, fleet) }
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
            ("$group", ".*"),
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

    fn fleet(&self) -> &Fleet {
        &self.running.2
    }

    /// Prometheus's answer to each of the table's queries.
    fn answers(&self) -> Value {
        let (targets, time) =
            (self.panel("Queries")["targets"].as_array().unwrap(), now().to_string());
        let answers = targets.iter().map(|target| {
            let parameters = [("query", &*self.fill_in(&text(&target["expr"]))), ("time", &time)];
            (text(&target["refId"]), call_api("query", &parameters)["result"].take())
        });
        Value::Object(answers.collect())
    }

    /// At the width that a screen of 1,440 px leaves beside Grafana's menu.
    fn draw(&self, browser: &Browser, answers: &Value) -> Value {
        browser.evaluate(&format!("drawTable({}, {answers}, 1100)", self.panel("Queries")))
    }

    /// The cells in these columns, for each row.
    fn table(&self, browser: &Browser, columns: &[usize]) -> Vec<String> {
        self.draw(browser, &self.answers());
        let cells = columns
            .iter()
            .map(|it| browser.texts(&format!("[role=gridcell][aria-colindex='{it}']")));
        let cells = Vec::from_iter(cells);
        let rows = (0..cells.iter().map(Vec::len).min().unwrap())
            .map(|row| Vec::from_iter(cells.iter().map(|column| column[row].trim())).join("|"));
        rows.collect()
    }
}

fn grafana() -> Browser {
    let browser = Browser::start();
    browser.resize(1200, 700);
    browser.open(&format!("file://{}", stack::var("GRAFANA_PAGE")));
    browser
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
    let group = board.fleet().group("dead");
    for (name, expected) in
        [("kafka_cluster", &*board.cluster), ("value", "risk"), ("group", &group)]
    {
        let query = board.fill_in(&text(&find(variables, |it| it["name"] == name)["query"]));
        let arguments = query.strip_prefix("label_values(").unwrap().strip_suffix(')').unwrap();
        let (series, label) = arguments.rsplit_once(", ").unwrap();
        let values = call_api(&format!("label/{label}/values"), &[("match[]", series)]);
        assert!(values.as_array().unwrap().contains(&expected.into()), "{name}: {values}");
    }
}

#[test]
fn a_job_that_is_far_behind_is_not_healthy_and_the_table_has_the_pages_order_and_fits() {
    let (mut board, browser) = (Board::new(), grafana());
    eventually_eq("the counts", &["1", "3", "1", "2"].map(String::from), || board.counts());
    let rows = [
        "dead|stalled|in_batch|20%",
        "absent|failing|checkpoint_missing|",
        "damaged|failing|checkpoint_invalid|",
        "behind|far behind||25%",
        "late|far behind|max_lag_exceeded|25%",
        "current|caught up||",
        "slow|falling behind||25%",
        "files|no Kafka source||",
    ];
    let rows = rows.map(String::from);
    eventually_eq("the rows", &rows.to_vec(), || board.table(&browser, &[1, 3, 4, 8]));
    browser.screenshot("dashboard-table");
    let on_page = board.running.1.get("/api/v1/queries?order=steady").json();
    let on_page = on_page["queries"].as_array().unwrap().iter().map(|it| text(&it["name"]));
    assert_eq!(board.table(&browser, &[1]), Vec::from_iter(on_page));
    let headings = "Query|Group|State|Cause|Behind|Lag|Catch-up|Busy|To loss|Last batch";
    assert_eq!(browser.texts("[role=columnheader]").join("|"), headings);
    assert_eq!(browser.on("[role=grid]", "it.scrollWidth - it.clientWidth"), 0);

    board.team = "risk";
    assert_eq!(board.counts(), ["0", "1", "0", "0"]);
    eventually_eq("one team's rows", &vec!["late".into()], || board.table(&browser, &[1]));
    let about_queries =
        board.panels().iter().flat_map(|panel| panel["targets"].as_array().unwrap());
    for (labels, _) in about_queries.flat_map(|target| board.ask(target)) {
        let group = &labels["group"];
        assert!(group.is_null() || *group == board.fleet().group("late"), "{labels}");
    }
}

#[test]
fn the_table_merges_by_query_also_where_a_column_has_no_figure() {
    let (mut board, browser) = (Board::new(), grafana());
    // A job without Kafka has no lag, no cause and no time to loss.
    board.team = "none";
    let mut answers =
        eventually("a scrape", || Some(board.answers()).filter(|it| it["A"] != json!([])));
    let drawn = board.draw(&browser, &answers);
    assert_eq!(drawn["key"], json!(["Time", "group", "kafka_cluster", "query"]));
    eventually_eq("the row", &vec!["files|no Kafka source|||".into()], || {
        board.table(&browser, &[1, 3, 4, 5, 8])
    });

    for answer in
        answers.as_object_mut().unwrap().values_mut().filter(|it| it[0]["value"][1] != "NaN")
    {
        let copies = (0..3000).map(|number| {
            let mut series = answer[0].clone();
            series["metric"]["query"] =
                if number == 0 { "files".into() } else { number.to_string().into() };
            series
        });
        *answer = copies.collect();
    }
    let drawn = board.draw(&browser, &answers);
    assert_eq!(drawn["rows"], 3000);
    let milliseconds = drawn["milliseconds"].as_f64().unwrap();
    report(&format!("the table of 3,000 queries took {milliseconds:.0} ms to transform"));
}

#[test]
fn every_graph_of_a_job_goes_on_through_a_release_that_keeps_its_group() {
    let (fleet, cluster) = (Fleet::new(), unique("cluster"));
    let start = |name| {
        let config = fleet.configure("", &[(name, "behind")]);
        std::fs::write(
            &config,
            std::fs::read_to_string(&config)
                .unwrap()
                .replace("clusters.main", &format!("clusters.{cluster}")),
        )
        .unwrap();
        let site = Site::start(&["--config", &config]);
        let scraping = scrape(&site);
        let lag =
            format!(r#"spark_offset_sync_lag_seconds{{kafka_cluster="{cluster}",query="{name}"}}"#);
        eventually("a scrape", || ask_prometheus(&format!("count_over_time({lag}[1m]) > 2")).pop());
        (scraping, site)
    };
    let began = now().floor().to_string();
    drop(start("job.v1"));
    let (scraping, site) = start("job.v2");
    let dashboard = serde_json::from_str(DASHBOARD).unwrap();
    let board = Board { dashboard, cluster, team: ".*", running: (scraping, site, fleet) };
    let targets = board.panels().iter().flat_map(|panel| panel["targets"].as_array().unwrap());
    let is_about_job =
        |it: &&Value| it["legendFormat"].as_str().is_some_and(|it| it.contains("{{group}}"));
    let lines = targets.filter(is_about_job).map(|target| {
        let (expression, end) = (board.fill_in(&text(&target["expr"])), now().to_string());
        let range = [("query", &*expression), ("start", &began), ("end", &end), ("step", "1")];
        call_api("query_range", &range)["result"].as_array().unwrap().len()
    });
    assert_eq!(Vec::from_iter(lines), [1; 12]);
}

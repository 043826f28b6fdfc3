//! Jobs that are released, copied, retired and deleted, as each command sees them.

use std::fs;
use std::time::{Duration, SystemTime};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::checkpoint::Checkpoint;
use crate::support::daemon::{self, Outcome};
use crate::support::kafka::Kafka;
use crate::support::site::Site;
use crate::support::wait::eventually_eq;
use crate::support::{offsets, unique};

const HOUR: Duration = Duration::from_secs(3600);

/// A team's folder of checkpoints, under one glob. All of its jobs read one topic of 100 records.
struct Team {
    kafka: Kafka,
    topic: String,
    name: String,
    folder: TempDir,
}

impl Team {
    fn new() -> Self {
        let kafka = Kafka::from_env();
        let topic = kafka.new_topic(1);
        kafka.produce(&topic, &[100]);
        let team = Self { kafka, topic, name: unique("team"), folder: TempDir::new().unwrap() };
        team.configure("");
        team
    }

    /// `more` goes on from the glob's table. `TEAM` in it stands for the team's folder.
    fn configure(&self, more: &str) {
        let (bootstrap, folder) = (&self.kafka.bootstrap, self.folder.path().display());
        let text = format!(
            "[clusters.main]\nbootstrap_server = '{bootstrap}'\n\
             [queries.lake]\ncheckpoint = '{folder}/*/**'\n{}",
            more.replace("TEAM", &self.path(""))
        );
        fs::write(self.config(), text).unwrap();
    }

    fn config(&self) -> String {
        format!("{}/sync.toml", self.folder.path().display())
    }

    fn path(&self, below: &str) -> String {
        let path = format!("{}/{}/{below}", self.folder.path().display(), self.name);
        path.trim_end_matches('/').into()
    }

    /// Its one batch, from the first of these offsets to the second, finished this long ago.
    fn job(&self, below: &str, [start, end]: [i64; 2], ago: Duration) -> Checkpoint {
        let checkpoint = Checkpoint::at(self.path(below));
        checkpoint.start_at(&offsets(&self.topic, &[start]));
        checkpoint.finish_ago(0, &offsets(&self.topic, &[end]), ago);
        let metadata = fs::File::open(checkpoint.path().join("metadata")).unwrap();
        metadata.set_modified(SystemTime::now() - ago).unwrap();
        checkpoint
    }

    fn run(&self, command: &[&str]) -> Outcome {
        daemon::run(&[command, &["--config", &self.config()]].concat())
    }

    /// Without the team's name.
    fn short(&self, text: &str) -> String {
        text.replace(&self.path(""), "TEAM").replace(&format!("{}.", self.name), "")
    }

    /// Each of the team's groups that Kafka's own tool lists, with its offset.
    fn groups(&self) -> Value {
        let groups = self.kafka.list_groups().into_iter().filter(|it| it.contains(&self.name));
        let held = |group: &str| self.kafka.group(group).offsets(&offsets(&self.topic, &[0]));
        groups.map(|it| (self.short(&it), json!(held(&it).values().next()))).collect()
    }

    /// The team's rows of `groups`, each as its group and its query, and the groups to delete.
    fn table_of_groups(&self) -> (Vec<String>, Vec<String>) {
        let printed = self.run(&["groups"]).expect_code(0).stdout;
        let (table, advice) = printed.split_once("\n\n").unwrap_or((&printed, ""));
        let rows = table.lines().filter(|row| row.contains(&self.name)).map(|row| {
            let cells = Vec::from_iter(row.split_whitespace());
            self.short(&format!("{} {}", cells[0], cells[2]))
        });
        let leftovers = advice.split_whitespace().filter(|word| word.starts_with("spark-team-"));
        let leftovers = leftovers.filter(|it| it.contains(&self.name)).map(|it| self.short(it));
        (rows.collect(), leftovers.collect())
    }

    /// Each query's state, and the reasons of its problem and its warnings.
    fn states(&self, queries: &[Value]) -> Value {
        let states = queries.iter().map(|it| {
            let troubles = [&it["problem"]].into_iter().chain(it["warnings"].as_array().unwrap());
            let words = [&it["state"]].into_iter().chain(troubles.map(|it| &it["reason"]));
            let words = Vec::from_iter(words.filter_map(Value::as_str)).join(" ");
            (self.short(it["name"].as_str().unwrap()), words)
        });
        states.collect()
    }

    fn states_by_lag(&self) -> Value {
        let printed = self.run(&["lag", "--format", "json"]).stdout;
        self.states(serde_json::from_str::<Value>(&printed).unwrap()["queries"].as_array().unwrap())
    }

    /// The lines of `check` that begin so.
    fn checked(&self, arguments: &[&str], code: i32, start: &str) -> Vec<String> {
        let printed = self.run(&[&["check"], arguments].concat()).expect_code(code).stdout;
        let lines = printed.lines().map(|it| Vec::from_iter(it.split_whitespace()).join(" "));
        lines.filter_map(|line| Some(self.short(line.strip_prefix(start)?))).collect()
    }
}

#[test]
fn paths_that_end_alike_are_named_apart_by_their_parents() {
    let team = Team::new();
    let [orders, pay] = ["orders", "pay"].map(|job| format!("{}.{job}/v1", team.name));
    let [orders, pay] = [team.job(&orders, [0, 10], HOUR), team.job(&pay, [0, 20], HOUR)];
    let flags = [orders.location(), pay.location(), "--bootstrap-server", &team.kafka.bootstrap];
    daemon::run(&[&["run", "--once"], &flags[..]].concat()).expect_code(0);
    assert_eq!(team.groups(), json!({ "spark-orders.v1": 10, "spark-pay.v1": 20 }));
    let check = daemon::run(&[&["check"], &flags[..]].concat()).expect_code(0).stdout;
    assert_eq!(check.matches("is ours, at batch 0").count(), 2, "{check}");
}

#[test]
fn one_pass_syncs_only_the_newest_release_and_leaves_no_other_group() {
    for (settings, [old, new]) in [
        ("", ["spark-orders.v2", "spark-orders.v3"]),
        ("group = 'spark-{job}'", ["spark-orders"; 2]),
    ] {
        let team = Team::new();
        team.configure(settings);
        team.job("orders/v1", [0, 10], 72 * HOUR);
        team.job("orders/v2", [10, 20], 48 * HOUR);
        team.run(&["run", "--once"]).expect_code(0);
        assert_eq!(team.groups(), json!({ old: 20 }));

        team.job("orders/v3", [20, 100], 2 * HOUR);
        team.run(&["run", "--once"]).expect_code(0);
        assert_eq!(team.groups(), json!({ new: 100 }));
        assert_eq!(
            team.states_by_lag(),
            json!({ "orders.v1": "retired", "orders.v2": "retired", "orders.v3": "caught_up" })
        );
        assert_eq!(team.table_of_groups(), (vec![format!("{new} orders.v3")], vec![]));
        let superseded = team.checked(&["--strict"], 0, "note checkpoint is superseded by ");
        assert_eq!(superseded, ["TEAM/orders/v3, so it is not synced"; 2]);
    }
}

#[test]
fn a_job_that_is_declared_retired_loses_its_group_and_gets_it_back_with_the_key_gone() {
    let team = Team::new();
    team.job("orders", [0, 100], HOUR);
    team.job("pay", [0, 100], HOUR);
    let mut site = Site::start(&["--config", &team.config()]);
    let both = json!({ "spark-orders": 100, "spark-pay": 100 });
    eventually_eq("the groups", &both, || team.groups());

    team.configure("[overrides.gone]\ncheckpoint = 'TEAM/pay'\nretired = true");
    let rows = ["spark-orders orders", "spark-pay -"].map(String::from);
    assert_eq!(team.table_of_groups(), (rows.into(), vec!["spark-pay".into()]));
    assert_eq!(team.states_by_lag()["pay"], "retired leftover_group");
    site.daemon.signal("HUP");
    site.daemon.wait_for_log(&["deleted the group of a retired job"]);
    assert_eq!(team.groups(), json!({ "spark-orders": 100 }));
    let states = json!({ "orders": "caught_up", "pay": "retired" });
    assert_eq!([team.states(&site.queries()), team.states_by_lag()], [states.clone(), states]);
    assert_eq!(team.checked(&["--strict"], 0, "warn"), [""; 0]);

    team.configure("");
    site.daemon.signal("HUP");
    eventually_eq("the groups", &both, || team.groups());
}

#[test]
fn check_and_forget_take_the_name_of_a_query_a_job_or_a_group() {
    let team = Team::new();
    for job in ["orders/v1", "pay/v1", "refunds/v1", "views/v1"] {
        team.job(job, [0, 100], HOUR);
    }
    team.run(&["run", "--once"]).expect_code(0);
    let name = &team.name;
    for (called, job) in [
        (format!("{name}.orders.v1"), "orders"),
        (format!("{name}.pay"), "pay"),
        (format!("spark-{name}.refunds.v1"), "refunds"),
    ] {
        let settings = team.checked(&[&called], 0, "note settings ");
        assert!(matches!(&settings[..], [it] if it.starts_with(&format!("TEAM/{job}/v1 "))));
        team.run(&["forget", &called]).expect_code(0);
    }
    assert_eq!(team.groups(), json!({ "spark-views.v1": 100 }));

    let slip = format!("{name}.veiws");
    let [failure] = &team.checked(&[&slip], 1, "FAIL configuration ")[..] else { panic!() };
    assert_eq!(failure, "no query, job or group of the configuration is named veiws");
    assert!(team.run(&["forget", &slip]).expect_code(1).stderr.contains(&slip));
}

#[test]
fn check_warns_of_settings_that_do_nothing_and_strict_fails_for_those_alone() {
    let team = Team::new();
    team.job("orders", [0, 100], HOUR);
    team.job("dead", [0, 10], HOUR).plan(1, &offsets(&team.topic, &[20]));
    team.job("tmp-1", [0, 100], HOUR);
    let files = Checkpoint::at(team.path("files"));
    files.write("offsets/0", "v1\n{\"batchTimestampMs\":1}\n{\"logOffset\":0}");
    files.commit(0);
    team.configure(
        "exclude = ['tmp-*', 'temp-*']\nretire_after = '100y'\n\
         [overrides.used]\ncheckpoint = 'TEAM/orders'\ngrace = '1h'\n\
         [overrides.slip]\ncheckpoint = 'TEAM/odrers'\nmax_lag = '1h'\n\
         [overrides.files]\ncheckpoint = 'TEAM/files'\nmax_lag = '1h'",
    );
    let warnings = [
        "overrides.slip covers no checkpoint: TEAM/odrers",
        "queries.lake.exclude matches no folder: temp-*",
        "max_lag can do nothing here, since the job has no Kafka source",
        "grace can do nothing here, since no schedule is set",
    ];
    assert_eq!(team.checked(&[], 0, "warn configuration "), warnings);
    assert_eq!(team.checked(&["--strict"], 1, "warn configuration "), warnings);
    assert_eq!(team.checked(&["--strict", &team.path("dead")], 0, "warn configuration "), [""; 0]);

    team.configure(
        "exclude = ['tmp-*']\n[overrides.dead]\ncheckpoint = 'TEAM/dead'\nmax_lag = '1s'",
    );
    assert!(!team.checked(&["--strict"], 0, "warn job ").is_empty());
}

#[test]
fn the_settings_line_changes_with_the_configuration_and_not_with_the_job() {
    let team = Team::new();
    let configure = |limit| {
        team.configure(&format!(
            "labels.team = '{{1}}'\ngroup = 'spark-{{job}}'\n\
             [overrides.pay]\ncheckpoint = 'TEAM/pay'\nmax_lag = '{limit}'"
        ));
    };
    configure("1h");
    let orders = team.job("orders", [0, 10], HOUR);
    team.job("pay", [0, 10], HOUR);
    let before = team.checked(&[], 0, "note settings ");
    let name = &team.name;
    let line = |job, more| {
        format!(
            r#"TEAM/{job} -> spark-{job} on main team={name}; cluster = ["main"], group = "spark-{{job}}", labels.team = "{{1}}"{more}"#
        )
    };
    assert_eq!(before, [line("orders", ""), line("pay", r#", max_lag = "1h""#)]);

    team.run(&["run", "--once"]).expect_code(0);
    orders.finish(1, &offsets(&team.topic, &[100]));
    assert_eq!(team.checked(&[], 0, "note settings "), before);
    configure("2h");
    let after = [line("orders", ""), line("pay", r#", max_lag = "2h""#)];
    assert_eq!(team.checked(&[], 0, "note settings "), after);
}

#[test]
fn a_scan_that_its_depth_cuts_short_shows_in_a_metric_until_it_is_raised() {
    let team = Team::new();
    team.configure("max_depth = 2");
    for job in ["geo/state", "table/.checkpoint", "a/b/c/d", "a/b/e/f"] {
        team.job(job, [0, 100], HOUR);
    }
    let mut site = Site::start(&["--config", &team.config()]);
    let cut = |site: &Site| {
        let metrics = site.get("/metrics").body;
        let lines =
            metrics.lines().filter(|it| it.starts_with("spark_offset_sync_scan_cut_folders{"));
        lines.map(|it| it.rsplit_once(' ').unwrap().1.parse::<f64>().unwrap()).sum::<f64>()
    };
    let states = json!({ "geo.state": "caught_up", "table..checkpoint": "caught_up" });
    eventually_eq("the states", &states, || team.states(&site.queries()));
    assert_eq!(cut(&site), 2.0);
    let [warning] = &team.checked(&["--strict"], 1, "warn configuration ")[..] else { panic!() };
    assert!(warning.ends_with("deeper than max_depth: TEAM/a/b/c, TEAM/a/b/e"), "{warning}");

    team.configure("max_depth = 4");
    site.daemon.signal("HUP");
    site.wait_for_states(&["caught_up"; 4]);
    assert_eq!(cut(&site), 0.0);
}

/// A restart is tried in the suites `stores` and `incidents`, since on a disk it takes minutes.
#[test]
fn a_deleted_checkpoint_is_missing_until_its_group_is_forgotten() {
    let team = Team::new();
    team.configure("rescan_interval = '2s'");
    team.job("orders", [0, 100], HOUR);
    let pay = team.job("pay", [0, 100], HOUR);
    let site = Site::start(&["--config", &team.config()]);
    eventually_eq("the groups", &json!({ "spark-orders": 100, "spark-pay": 100 }), || {
        team.groups()
    });

    pay.delete();
    let problem = site.wait_for("the scan to miss it", |it| {
        it["problem"]["next"].as_str().is_some_and(|next| next.contains(" forget "))
    });
    let missing = json!({ "orders": "caught_up", "pay": "failing checkpoint_missing" });
    assert_eq!(team.states(&site.queries()), missing);
    let rows = ["spark-orders orders", "spark-pay -"].map(String::from);
    assert_eq!(team.table_of_groups(), (rows.into(), vec!["spark-pay".into()]));

    let group = problem["problem"]["next"].as_str().unwrap().rsplit_once(' ').unwrap().1;
    team.run(&["forget", group]).expect_code(0);
    eventually_eq("the states", &json!({ "orders": "caught_up" }), || team.states(&site.queries()));
    assert_eq!(team.groups(), json!({ "spark-orders": 100 }));
}

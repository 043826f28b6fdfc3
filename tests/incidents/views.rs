//! The group, `lag`, `check`, the JSON, the metrics and the log.

use serde_json::{Value, json};

use crate::Incident;
use crate::stage::Stage;
use crate::support::daemon;
use crate::support::site::Site;
use crate::support::wait::{eventually, eventually_eq};

pub struct Views {
    site: Site,
    arguments: Vec<String>,
}

impl Views {
    pub fn start(stage: &Stage) -> Self {
        let (glob, group) =
            (format!("{}/*", stage.folder.path().display()), format!("{}-{{name}}", stage.prefix));
        let config = stage.folder.path().join("sync.toml");
        std::fs::write(&config, "[defaults]\nstall_after = '30s'\nrescan_interval = '2s'").unwrap();
        let arguments = [
            &glob,
            "--bootstrap-server",
            &stage.kafka.bootstrap,
            "--group",
            &group,
            "--config",
            config.to_str().unwrap(),
        ];
        Self { site: Site::start(&arguments), arguments: arguments.map(String::from).into() }
    }

    pub fn restart(self, stage: &Stage) -> Self {
        self.site.daemon.stop("KILL");
        Self::start(stage)
    }

    pub fn wait_for(&self, incidents: &[Incident]) {
        eventually_eq("the verdicts", &expected(incidents), || {
            verdicts(&self.site.queries(), incidents)
        });
    }

    /// A restart must not show a wrong verdict even for a moment.
    pub fn assert_first_verdicts(&self, incidents: &[Incident]) {
        let has_verdict = |query: &Value| query["state"] != "waiting";
        let first = eventually("a verdict on each job", || {
            Some(self.site.queries())
                .filter(|all| all.len() == incidents.len() && all.iter().all(has_verdict))
        });
        assert_eq!(verdicts(&first, incidents), expected(incidents));
    }

    pub fn assert_all_agree(&self, stage: &Stage, incidents: &[Incident]) {
        let lag: Value = serde_json::from_str(&self.run(&["lag", "--format", "json"])).unwrap();
        assert_eq!(
            verdicts(lag["queries"].as_array().unwrap(), incidents),
            expected(incidents),
            "lag"
        );
        assert_eq!(verdicts(&self.site.queries(), incidents), expected(incidents), "the JSON");
        let (check, metrics) = (self.run(&["check"]), self.site.get("/metrics").body);
        for &Incident { job, state, lag, warning, cause, .. } in incidents {
            let block =
                check.split("\n\n").find(|block| block.contains(&format!("/{job} -> "))).unwrap();
            let verdict = format!(
                "is {state}{}, with a lag of {lag}",
                cause.map(|it| format!(" ({it})")).unwrap_or_default()
            );
            assert!(
                block.contains(&verdict) && warning.is_none_or(|it| block.contains(it)),
                "{block}"
            );
            assert_eq!(
                block.matches("\nwarn").count(),
                usize::from(cause.is_some()) + usize::from(warning.is_some()),
                "{block}"
            );

            let ends = |name| series(&metrics, name, job);
            let flag = |label, value: Option<&str>| {
                Vec::from_iter(value.map(|it| format!(",{label}=\"{it}\"}} 1")))
            };
            assert_eq!(ends("lag_records"), [format!("}} {lag}")], "{job}");
            assert_eq!(ends("query_state"), flag("state", Some(state)), "{job}");
            assert_eq!(
                (ends("query_warning"), ends("query_diagnosis")),
                (flag("reason", warning), flag("cause", cause)),
                "{job}"
            );

            let group = stage.kafka.group(&format!("{}-{job}", stage.prefix));
            eventually_eq(&format!("the lag of the group of {job}"), &lag, || {
                let held = group.offsets(&stage.partitions(job));
                held.iter()
                    .map(|((topic, partition), offset)| {
                        stage.kafka.log_range(topic, *partition).1 - offset
                    })
                    .sum()
            });
        }
    }

    pub fn assert_log_tells(&self, stage: &Stage, incidents: &[Incident]) {
        for &Incident { job, warning, cause, .. } in incidents {
            let lines = |word| {
                self.site
                    .daemon
                    .lines_with(&[&format!("query={job} "), "cluster=default", word])
                    .len()
            };
            // A job that was waiting for Spark to start may have stalled before.
            assert_eq!(
                lines("the job is stalled") - lines("no longer stalled"),
                usize::from(cause.is_some()),
                "{job}"
            );
            assert!(warning.is_none_or(|warning| lines(warning) > 0), "{job}");
        }
        let range = format!("topic {} partition 0 offsets 10 to 109", stage.topic("overtaken"));
        assert_eq!(self.site.daemon.lines_with(&["records_lost", &range]).len(), 1);
        assert!(self.run(&["check"]).contains(&range));
    }

    pub fn assert_recovery_is_told(&self, incidents: &[Incident]) {
        let metrics = self.site.get("/metrics").body;
        for &Incident { job, cause, warning, unreadable, .. } in incidents {
            let recoveries =
                self.site.daemon.lines_with(&[&format!("query={job} "), "no longer stalled"]);
            assert_eq!(recoveries.len(), usize::from(cause.is_some()), "{job}");
            let lost = if warning == Some("records_lost") { unreadable } else { 0 };
            assert_eq!(
                series(&metrics, "lost_records_total", job),
                [format!("}} {lost}")],
                "{job}"
            );
        }
    }

    fn run(&self, command: &[&str]) -> String {
        let arguments = self.arguments.iter().map(String::as_str);
        daemon::run(&Vec::from_iter(command.iter().copied().chain(arguments))).expect_code(0).stdout
    }
}

fn expected(incidents: &[Incident]) -> Vec<Value> {
    incidents
        .iter()
        .map(|it| json!([it.job, it.state, it.lag, Vec::from_iter(it.warning), it.cause]))
        .collect()
}

fn verdicts(queries: &[Value], incidents: &[Incident]) -> Vec<Value> {
    let queries = incidents
        .iter()
        .filter_map(|incident| queries.iter().find(|query| query["name"] == incident.job));
    let verdict = |it: &Value| {
        let warnings: Vec<_> =
            it["warnings"].as_array().unwrap().iter().map(|warning| &warning["reason"]).collect();
        json!([it["name"], it["state"], it["lag_records"], warnings, it["diagnosis"]["cause"]])
    };
    queries.map(verdict).collect()
}

/// What follows the common labels, in each of the job's series of this name.
fn series(metrics: &str, name: &str, job: &str) -> Vec<String> {
    let start = format!("spark_offset_sync_{name}{{query=\"{job}\",");
    let lines = metrics.lines().filter(|line| line.starts_with(&start));
    lines.map(|line| line.split_once("kafka_cluster=\"default\"").unwrap().1.into()).collect()
}

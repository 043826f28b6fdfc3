//! The JSON, the metrics, the log, `lag`, `check` and the group.

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::scene::Scene;
use crate::support::daemon::{Daemon, Outcome};
use crate::support::offsets;
use crate::support::site::Site;
use crate::support::wait::{eventually, eventually_eq, patiently};

/// What every view must say of one job.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Verdict {
    pub job: &'static str,
    pub state: &'static str,
    pub lag: i64,
    pub warning: Option<&'static str>,
    /// Of a stall.
    pub cause: Option<&'static str>,
}

pub const fn caught_up(job: &'static str) -> Verdict {
    Verdict { job, state: "caught_up", lag: 0, warning: None, cause: None }
}

pub const fn running(job: &'static str, lag: i64) -> Verdict {
    Verdict { state: "running", lag, ..caught_up(job) }
}

pub const fn stalled(job: &'static str, lag: i64, cause: &'static str) -> Verdict {
    Verdict { state: "stalled", lag, cause: Some(cause), ..caught_up(job) }
}

impl Verdict {
    pub const fn warns(self, reason: &'static str) -> Self {
        Self { warning: Some(reason), ..self }
    }

    fn as_json(&self) -> Value {
        json!([self.job, self.state, self.lag, Vec::from_iter(self.warning), self.cause])
    }
}

/// A daemon with one glob over a scene's checkpoints.
pub struct Views<'a> {
    scene: &'a Scene,
    pub site: Site,
    config: String,
}

impl<'a> Views<'a> {
    /// `settings` are keys of the glob's table.
    pub fn start(scene: &'a Scene, settings: &str) -> Self {
        let (folder, bootstrap) = (scene.folder.path().display(), &scene.kafka.bootstrap);
        let config = format!("{folder}/sync.toml");
        let text = format!(
            "[clusters.main]\nbootstrap_server = '{bootstrap}'\n\
             [queries.lake]\ncheckpoint = '{folder}/lake/*/**'\n{settings}"
        );
        std::fs::write(&config, text).unwrap();
        Self { scene, site: Site::start(&["--config", &config]), config }
    }

    /// Every view says this, and goes on saying it after a `kill -9` of the daemon.
    #[track_caller]
    pub fn expect(self, verdicts: &[Verdict]) -> Self {
        self.wait_for(verdicts);
        self.assert_all_agree(verdicts);
        let views = self.restart_after(|| ());
        views.assert_first_verdicts(verdicts);
        views.assert_all_agree(verdicts);
        views
    }

    pub fn restart_after(self, meanwhile: impl FnOnce()) -> Self {
        self.site.daemon.stop("KILL");
        meanwhile();
        Self { site: Site::start(&["--config", &self.config]), ..self }
    }

    #[track_caller]
    pub fn wait_for(&self, verdicts: &[Verdict]) {
        let (expected, mut seen) = (expected(verdicts), Vec::new());
        patiently(&json!(expected).to_string(), || {
            let now = self.among(&self.site.queries(), verdicts);
            if now != seen {
                println!("{:.0} {}", Timestamp::now(), json!(now));
            }
            seen = now;
            (seen == expected).then_some(())
        });
    }

    /// A restart must not show a wrong verdict even for a moment.
    #[track_caller]
    fn assert_first_verdicts(&self, verdicts: &[Verdict]) {
        for verdict in verdicts {
            let first = eventually("a verdict", || {
                self.among(&self.site.queries(), &[*verdict]).pop().filter(|it| it[1] != "waiting")
            });
            assert_eq!(first, verdict.as_json(), "after a restart");
        }
    }

    #[track_caller]
    pub fn assert_all_agree(&self, verdicts: &[Verdict]) {
        assert_eq!(self.among(&self.lag(), verdicts), expected(verdicts), "lag");
        assert_eq!(self.among(&self.site.queries(), verdicts), expected(verdicts), "the JSON");
        let check = self.run(&["check"]).expect_code(0).stdout;
        for &Verdict { job, state, lag, warning, cause } in verdicts {
            let heading = format!("{} -> ", self.scene.checkpoint(job).display());
            let block = check.split("\n\n").find(|it| it.starts_with(&heading)).expect(&check);
            let in_brackets = cause.map(|it| format!(" ({it})")).unwrap_or_default();
            let verdict = format!("is {state}{in_brackets}, with a lag of {lag}");
            assert!(block.contains(&verdict), "{block}");
            assert!(warning.is_none_or(|it| block.contains(it)), "{block}");
            let warnings = cause.iter().chain(&warning).count();
            assert_eq!(block.matches("\nwarn").count(), warnings, "{block}");

            let flag = |label, value: Option<&str>| {
                Vec::from_iter(value.map(|it| format!(",{label}=\"{it}\"}} 1")))
            };
            assert_eq!(self.metric(job, "lag_records"), Some(lag as f64), "{job}");
            assert_eq!(
                ["query_state", "query_warning", "query_diagnosis"].map(|it| self.series(job, it)),
                [flag("state", Some(state)), flag("reason", warning), flag("cause", cause)],
                "{job}"
            );

            let lines = |text| self.log(job, text).len();
            eventually_eq(&format!("the log of {job}"), &(cause.iter().len(), true), || {
                let stalls = lines("the job is stalled") - lines("no longer stalled");
                (stalls, warning.is_none_or(|it| lines(it) > 0))
            });
            eventually_eq(&format!("the lag of the group of {job}"), &Some(lag), || {
                self.lag_of_group(job)
            });
        }
    }

    /// As another client finds it.
    fn lag_of_group(&self, job: &str) -> Option<i64> {
        let Scene { kafka, .. } = self.scene;
        let topics = [self.scene.topic(job), self.scene.second_topic(job)];
        let partitions = topics.iter().flat_map(|topic| offsets(topic, &[0; 3])).collect();
        let held = kafka.group(self.query(job)["group"].as_str()?).offsets(&partitions);
        let lags = held.iter().map(|((topic, index), at)| kafka.log_range(topic, *index).1 - at);
        lags.reduce(|sum, lag| sum + lag)
    }

    /// The job in the daemon's JSON, or null.
    pub fn query(&self, job: &str) -> Value {
        self.find(&self.site.queries(), job)
    }

    pub fn find(&self, queries: &[Value], job: &str) -> Value {
        queries.iter().find(|it| it["name"] == self.scene.name(job)).cloned().unwrap_or_default()
    }

    pub fn lag(&self) -> Vec<Value> {
        let printed = self.run(&["lag", "--format", "json"]).expect_code(0).stdout;
        serde_json::from_str::<Value>(&printed).unwrap()["queries"].as_array().unwrap().clone()
    }

    pub fn run(&self, command: &[&str]) -> Outcome {
        self.start_another(command).wait()
    }

    pub fn start_another(&self, command: &[&str]) -> Daemon {
        Daemon::start(&[command, &["--config", &self.config]].concat())
    }

    /// The lines about this job that hold `text`.
    pub fn log(&self, job: &str, text: &str) -> Vec<String> {
        self.site.daemon.lines_with(&[&format!("query={} ", self.scene.name(job)), text])
    }

    /// The warnings and errors in the log.
    pub fn alarms(&self) -> Vec<String> {
        [" WARN ", "ERROR "].map(|level| self.site.daemon.lines_with(&[level])).concat()
    }

    pub fn metric(&self, job: &str, name: &str) -> Option<f64> {
        self.series(job, name).pop()?.strip_prefix("} ")?.parse().ok()
    }

    /// What follows the common labels, in each of the job's series of this name.
    fn series(&self, job: &str, name: &str) -> Vec<String> {
        let start = format!("spark_offset_sync_{name}{{query=\"{}\",", self.scene.name(job));
        let metrics = self.site.get("/metrics").body;
        let lines = metrics.lines().filter(|line| line.starts_with(&start));
        lines.map(|line| line.split_once("kafka_cluster=\"main\"").unwrap().1.into()).collect()
    }

    fn among(&self, queries: &[Value], verdicts: &[Verdict]) -> Vec<Value> {
        let found = verdicts.iter().filter_map(|Verdict { job, .. }| {
            let it = self.find(queries, job);
            let troubles = it["warnings"].as_array()?.iter().chain([&it["problem"]]);
            let reasons = Vec::from_iter(troubles.filter_map(|it| it["reason"].as_str()));
            Some(json!([job, it["state"], it["lag_records"], reasons, it["diagnosis"]["cause"]]))
        });
        found.collect()
    }
}

fn expected(verdicts: &[Verdict]) -> Vec<Value> {
    verdicts.iter().map(Verdict::as_json).collect()
}

/// Since 1970, of a time as Spark, the JSON and the log write it.
#[track_caller]
pub fn seconds(time: &str) -> f64 {
    time.parse::<Timestamp>().unwrap().as_duration().as_secs_f64()
}

pub fn now() -> f64 {
    Timestamp::now().as_duration().as_secs_f64()
}

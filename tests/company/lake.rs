//! A company's folder of checkpoints, its two clusters, and the one configuration for all of it.

use std::collections::BTreeMap;
use std::fs;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::daemon::{self, Outcome};
use crate::support::kafka::Kafka;
use crate::support::site::Site;
use crate::support::spark::Submit;
use crate::support::wait::eventually_eq;
use crate::support::{stack, unique};

pub struct Lake {
    pub eu: Kafka,
    pub us: Kafka,
    pub folder: TempDir,
    /// Of every topic and group.
    pub prefix: String,
}

impl Lake {
    pub fn new() -> Self {
        let (eu, us) = (Kafka::from_env(), Kafka::at(&stack::var("OTHER_BOOTSTRAP")));
        let lake = Self { eu, us, folder: TempDir::new().unwrap(), prefix: unique("lake") };
        let text = format!(
            "[clusters.eu]\nbootstrap_server = '{}'\n[clusters.us]\nbootstrap_server = '{}'\n\
             [defaults]\nrescan_interval = '2s'\n\
             [queries.lake]\ncheckpoint = '{}'\ngroup = '{}-{{job}}'\nlabels = {{ team = '{{1}}' }}\n\
             [overrides.finance]\ncheckpoint = '{}'\nstall_after = '26h'\nmax_lag = '30h'\n",
            lake.eu.bootstrap,
            lake.us.bootstrap,
            lake.path("*/**"),
            lake.prefix,
            lake.path("finance/**"),
        );
        fs::write(lake.config(), text).unwrap();
        lake
    }

    pub fn config(&self) -> String {
        format!("{}/sync.toml", self.folder.path().display())
    }

    pub fn path(&self, below: &str) -> String {
        format!("{}/lake/{below}", self.folder.path().display())
    }

    /// A topic with 10 records.
    pub fn topic(&self, kafka: &Kafka, name: &str) -> String {
        let topic = format!("{}-{name}", self.prefix);
        kafka.create_topic(&topic, 1);
        kafka.produce(&topic, &[10]);
        topic
    }

    pub fn daemon(&self) -> Site {
        Site::start(&["--config", &self.config()])
    }

    pub fn run(&self, command: &[&str]) -> Outcome {
        daemon::run(&[command, &["--config", &self.config()]].concat())
    }

    /// Waits until just these jobs have a group, each on this cluster and in this state.
    #[track_caller]
    pub fn wait_for(&self, site: &Site, jobs: &BTreeMap<String, [&str; 2]>) {
        eventually_eq("the jobs", &json!(jobs), || {
            let queries = site.queries().into_iter().filter_map(|query| {
                let job =
                    query["group"].as_str()?.strip_prefix(&format!("{}-", self.prefix))?.to_owned();
                Some((job, json!([query["kafka_cluster"], query["state"]])))
            });
            Value::Object(queries.collect())
        });
    }

    /// The jobs that have a group on this cluster, by Kafka's own tool.
    pub fn jobs_on(&self, kafka: &Kafka) -> Vec<String> {
        let prefix = format!("{}-", self.prefix);
        kafka
            .list_groups()
            .iter()
            .filter_map(|group| group.strip_prefix(&prefix))
            .map(Into::into)
            .collect()
    }

    /// Runs the pipeline once, to its end.
    pub fn run_pipeline(&self, table: &str, topic: &str, flags: &[&str]) {
        let folder = self.folder.path().join("pipeline");
        fs::create_dir_all(folder.join("tables")).unwrap();
        let code = include_str!("pipeline.py").replace("BOOTSTRAP", &self.us.bootstrap);
        fs::write(
            folder.join("tables/table.py"),
            code.replace("TOPIC", topic).replace("TABLE", table),
        )
        .unwrap();
        let spec = json!({ "name": "etl", "storage": format!("file://{}", self.path("etl")), "libraries": [{ "glob": { "include": "tables/**" } }] });
        let file = folder.join("spark-pipeline.yml");
        fs::write(&file, spec.to_string()).unwrap();
        let run = ["-m", "pyspark.pipelines.cli", "run", "--spec", file.to_str().unwrap()];
        let pipeline = Submit::connect().run(&[&run, flags].concat());
        pipeline.wait_for_end();
        assert!(pipeline.log().contains("Run is COMPLETED"));
    }
}

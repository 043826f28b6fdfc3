use std::fs;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::cluster::{DEPLOY, Namespace, file, items, named, path};
use crate::container::Container;
use crate::support::checkpoint::Checkpoint;
use crate::support::kafka::Kafka;
use crate::support::{offsets, unique};

const NAME: &str = "lag-spark-offset-sync";

struct Release {
    namespace: Namespace,
    chart: String,
}

impl Release {
    fn new() -> Self {
        Self { namespace: Namespace::new(), chart: format!("{DEPLOY}/helm/spark-offset-sync") }
    }

    /// Installs or upgrades, with the two required values unless `values` has its own.
    fn try_install(&self, values: &Value) -> Result<String, String> {
        let required = json!({"image": {"repository": "registry.example.com/sync"}, "config": "#"});
        let files = [file(&required.to_string()), file(&values.to_string())];
        let [required, given] = [path(files[0].path()), path(files[1].path())];
        let chart = [&self.chart, "-f", required, "-f", given];
        self.namespace.tool("helm", &[&["upgrade", "--install", "lag"], &chart[..]].concat())?;
        self.namespace.tool("helm", &[&["lint", "--strict"], &chart[..]].concat())
    }

    /// Gives the Pod that the Deployment would make, which only a real create puts to Pod Security.
    #[track_caller]
    fn install(&self, values: &Value) -> Value {
        self.try_install(values).unwrap();
        self.namespace.create_pod(&self.get("deployment")["spec"]["template"]).unwrap()
    }

    fn get(&self, kind: &str) -> Value {
        self.namespace.get(&format!("{kind}/{NAME}"))
    }

    fn kinds(&self) -> Vec<String> {
        let manifest = self.namespace.tool("helm", &["get", "manifest", "lag"]).unwrap();
        let kinds = manifest.lines().filter_map(|line| line.strip_prefix("kind: "));
        let mut kinds: Vec<_> = kinds.map(str::to_owned).collect();
        kinds.sort();
        kinds
    }

    /// Runs the Pod's container, with its ConfigMap in `folder`.
    fn run(&self, pod: &Value, folder: &TempDir) -> Container {
        let config_map = named(&pod["spec"]["volumes"], "config")["configMap"]["name"].as_str();
        let config_map = self.namespace.get(&format!("configmap/{}", config_map.unwrap()));
        for (name, text) in config_map["data"].as_object().unwrap() {
            fs::write(folder.path().join(name), text.as_str().unwrap()).unwrap();
        }
        let container = &pod["spec"]["containers"][0];
        let mount = named(&container["volumeMounts"], "config")["mountPath"].as_str().unwrap();
        Container::start(container, &[(mount, path(folder.path()))])
    }
}

/// A configuration with a glob over `folder`, and what Helm's templates or YAML could spoil.
fn config(kafka: &Kafka, folder: &TempDir) -> String {
    format!(
        "  # {{{{ .Values }}}} <注文> \\ \"\r\n[clusters.main]\nbootstrap_server = '{}'\n\
         [queries.all]\ncheckpoint = '{}/jobs/*'\nmax_depth = 3\n",
        kafka.bootstrap,
        path(folder.path())
    )
}

/// Makes finished jobs under `folder`, and gives a wait for their groups.
fn jobs(kafka: &Kafka, folder: &TempDir, count: usize) -> impl FnOnce() + use<> {
    let topic = kafka.new_topic(1);
    kafka.produce(&topic, &[10]);
    let finished = offsets(&topic, &[7]);
    let groups: Vec<_> = (0..count)
        .map(|_| {
            let checkpoint = Checkpoint::at(folder.path().join("jobs").join(unique("job")));
            checkpoint.finish(0, &finished);
            kafka.group(&checkpoint.group())
        })
        .collect();
    move || groups.iter().for_each(|group| group.wait_for(&finished))
}

fn selects(selector: &Value, object: &Value) -> bool {
    let labels = &object["metadata"]["labels"];
    selector.as_object().unwrap().iter().all(|(key, value)| labels[key] == *value)
}

#[test]
fn the_default_release_is_one_restricted_pod_that_syncs_and_passes_its_probes() {
    let (release, kafka, folder) = (Release::new(), Kafka::from_env(), TempDir::new().unwrap());
    let config = config(&kafka, &folder);
    let pod = release.install(&json!({"config": config, "serviceMonitor": {"enabled": true}}));
    let container = &pod["spec"]["containers"][0];
    let image = concat!("registry.example.com/sync:", env!("CARGO_PKG_VERSION"));
    assert_eq!(container["image"], image);
    assert_eq!(release.get("configmap")["data"]["config.toml"], config);

    let expect_sync = jobs(&kafka, &folder, 2);
    let running = release.run(&pod, &folder);
    expect_sync();
    running.expect_answer(&container["livenessProbe"]["httpGet"]);
    running.expect_answer(&container["readinessProbe"]["httpGet"]);

    let (monitor, service) = (release.get("servicemonitor"), release.get("service"));
    assert!(selects(&monitor["spec"]["selector"]["matchLabels"], &service));
    assert!(selects(&service["spec"]["selector"], &pod));
    let endpoint = &monitor["spec"]["endpoints"][0];
    let port = &named(&service["spec"]["ports"], endpoint["port"].as_str().unwrap())["targetPort"];
    running.expect_answer(&json!({"path": endpoint["path"], "port": port}));
}

#[test]
fn only_a_change_of_configuration_makes_new_pods() {
    let release = Release::new();
    let template = |config| {
        release.try_install(&json!({"config": config})).unwrap();
        release.get("deployment")["spec"]["template"].clone()
    };
    let first = template("# one");
    assert_eq!(template("# one"), first);
    assert_ne!(template("# two"), first);
    assert_eq!(release.kinds(), ["ConfigMap", "Deployment", "Service", "ServiceAccount"]);
}

#[test]
fn replicas_share_through_kafka_and_a_lone_pod_never_overlaps_its_successor() {
    let (release, kafka, folder) = (Release::new(), Kafka::from_env(), TempDir::new().unwrap());
    let (config, topic) = (config(&kafka, &folder), kafka.new_topic(4));
    let install = |replicas| {
        let values =
            json!({"config": config, "replicas": replicas, "coordination": {"topic": topic}});
        let pod = release.install(&values);
        (pod, release.get("deployment")["spec"]["strategy"]["type"].clone())
    };
    let expect_alone = || {
        let (pod, strategy) = install(1);
        assert_eq!(strategy, "Recreate");
        assert!(!pod.to_string().contains("REPLICAS"), "{pod:#}");
    };

    expect_alone();
    let (pod, strategy) = install(2);
    assert_eq!(strategy, "RollingUpdate");
    assert!(selects(&release.get("poddisruptionbudget")["spec"]["selector"]["matchLabels"], &pod));
    let expect_sync = jobs(&kafka, &folder, 4);
    let replicas = [release.run(&pod, &folder), release.run(&pod, &folder)];
    expect_sync();
    for replica in &replicas {
        replica.expect_answer(&pod["spec"]["containers"][0]["readinessProbe"]["httpGet"]);
    }
    let group = format!("spark-offset-sync.{}.lag", release.namespace.name);
    assert!(kafka.list_groups().contains(&group));
    expect_alone();
}

#[test]
fn every_value_reaches_the_pod_and_it_stays_restricted() {
    let release = Release::new();
    let digest = format!("sha256:{}", "a".repeat(64));
    let role = json!({"eks.amazonaws.com/role-arn": "arn:aws:iam::111122223333:role/reader"});
    let of_pod = json!({
        "imagePullSecrets": [{"name": "registry"}],
        "priorityClassName": "system-cluster-critical",
        "nodeSelector": {"pool": "tools"},
        "affinity": {"podAntiAffinity": {}},
        "topologySpreadConstraints":
            [{"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "ScheduleAnyway",
              "labelSelector": {"matchLabels": {"app.kubernetes.io/name": "spark-offset-sync"}}}],
    });
    let mut values = json!({
        "image": {"digest": digest},
        "port": 19464,
        "secrets": ["kafka", "keys.example.com"],
        "env": [{"name": "PASSWORD", "valueFrom": {"secretKeyRef": {"name": "kafka", "key": "p"}}}],
        "envFrom": [{"secretRef": {"name": "cloud"}}],
        "volumes": [{"name": "jobs", "persistentVolumeClaim": {"claimName": "jobs"}}],
        "volumeMounts": [{"name": "jobs", "mountPath": "/checkpoints"}],
        "serviceAccount": {"name": "reader", "annotations": role},
        "podLabels": {"azure.workload.identity/use": "true"},
        "podAnnotations": {"team": "data"},
        "tolerations": [{"key": "tools", "operator": "Exists"}],
    });
    values.as_object_mut().unwrap().extend(of_pod.as_object().unwrap().clone());
    let pod = release.install(&values);

    let (spec, container) = (&pod["spec"], &pod["spec"]["containers"][0]);
    for (key, value) in of_pod.as_object().unwrap() {
        assert_eq!(spec[key], *value, "{key}");
    }
    assert_eq!(spec["tolerations"][0], values["tolerations"][0]);
    assert_eq!(container["image"], format!("registry.example.com/sync@{digest}"));
    assert_eq!(container["args"][1], "--listen=:19464");
    assert_eq!(*named(&container["env"], "PASSWORD"), values["env"][0]);
    assert_eq!(container["envFrom"], values["envFrom"]);
    let mounts: Vec<_> = items(&container["volumeMounts"]).map(|each| &each["mountPath"]).collect();
    assert_eq!(mounts[1..], ["/secrets/kafka", "/secrets/keys.example.com", "/checkpoints"]);
    assert!(items(&container["volumeMounts"]).all(|mount| mount["readOnly"] == true));
    assert_eq!(named(&spec["volumes"], "secret-1")["secret"]["secretName"], "keys.example.com");
    assert!(selects(&values["podLabels"], &pod));
    assert_eq!(pod["metadata"]["annotations"]["team"], "data");
    assert_eq!(spec["serviceAccountName"], "reader");
    let annotations = &release.namespace.get("serviceaccount/reader")["metadata"]["annotations"];
    assert_eq!(annotations["eks.amazonaws.com/role-arn"], role["eks.amazonaws.com/role-arn"]);
}

#[test]
fn the_packaged_chart_ships_the_projects_own_alerts_and_dashboard() {
    let (mut release, folder) = (Release::new(), TempDir::new().unwrap());
    let package = ["package", &release.chart, "--destination", path(folder.path())];
    release.namespace.tool("helm", &package).unwrap();
    let version = env!("CARGO_PKG_VERSION");
    release.chart = format!("{}/spark-offset-sync-{version}.tgz", path(folder.path()));
    let on = json!({"enabled": true, "labels": {"release": "monitoring"}});
    release.install(&json!({"prometheusRule": on, "dashboard": on}));

    let read = |file| fs::read_to_string(format!("{DEPLOY}/{file}")).unwrap();
    let dashboard = release.namespace.get(&format!("configmap/{NAME}-dashboard"));
    assert_eq!(dashboard["data"]["spark-offset-sync.json"], read("grafana/dashboard.json"));
    assert!(selects(&json!({"grafana_dashboard": "1", "release": "monitoring"}), &dashboard));

    let alerts = read("prometheus/alerts.yml").replace('\n', "\n  ");
    let header =
        "apiVersion: monitoring.coreos.com/v1\nkind: PrometheusRule\nmetadata: {name: plain}";
    let plain = release.namespace.create_from(file(&format!("{header}\nspec:\n  {alerts}")).path());
    let rule = release.get("prometheusrule");
    assert!(rule["spec"]["groups"][0]["rules"][0]["expr"].is_string(), "{rule:#}");
    assert_eq!(rule["spec"], plain.unwrap()["spec"]);
    assert!(selects(&on["labels"], &rule));
}

#[test]
fn a_missing_or_wrong_value_is_named_and_nothing_is_installed() {
    let release = Release::new();
    for (values, message) in [
        (json!({"config": ""}), "config is not set"),
        (json!({"image": {"repository": ""}}), "image.repository is not set"),
        (json!({"replicaCount": 2}), "replicaCount"),
        (json!({"replicas": -1}), "replicas"),
        (json!({"config": {"listen": ":1"}}), "config"),
        (json!({"log": {"level": "loud"}}), "level"),
        (json!({"podLabels": {"azure.workload.identity/use": true}}), "podLabels"),
    ] {
        let complaint = release.try_install(&values).unwrap_err();
        assert!(complaint.contains(message), "{values}: {complaint}");
    }
    assert_eq!(release.namespace.get("deployments")["items"], json!([]));
}

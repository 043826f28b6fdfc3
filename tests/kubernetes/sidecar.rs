use serde_json::{Value, json};

use crate::cluster::{DEPLOY, Namespace, file, items, named, path};
use crate::container::Container;
use crate::support::checkpoint::Checkpoint;
use crate::support::kafka::Kafka;
use crate::support::{offsets, stack, unique};

const DRIVER: &str = "spark-kubernetes-driver";

/// The driver's Pod, as the API server stores what spark-submit sends.
fn submit(namespace: &Namespace, template: &str) -> Value {
    let mut call = vec!["kubernetes_spark_submit", &namespace.name, "driver"];
    let settings = [
        format!("spark.kubernetes.driver.podTemplateFile={template}"),
        format!("spark.kubernetes.driver.podTemplateContainerName={DRIVER}"),
        "spark.kubernetes.driver.limit.cores=1".into(),
        "spark.kubernetes.container.image=registry.example.com/orders:1.0.0".into(),
    ];
    call.extend(settings.iter().flat_map(|setting| ["--conf", setting]));
    call.push("local:///opt/jobs/orders.py");
    stack::call(&call);
    namespace.get("pod/driver")
}

/// Gives the sidecar.
fn expect_native_sidecar(pod: &Value) -> &Value {
    let spec = &pod["spec"];
    let containers: Vec<_> = items(&spec["containers"]).map(|each| &each["name"]).collect();
    assert_eq!(containers, [DRIVER], "any other would keep a finished job alive");
    assert_eq!(spec["containers"][0]["args"][0], "driver");
    assert_eq!(spec["restartPolicy"], "Never");
    assert_eq!(pod["status"]["qosClass"], "Guaranteed");

    let sidecar = named(&spec["initContainers"], "offset-sync");
    assert_eq!(sidecar["restartPolicy"], "Always");
    assert_eq!([&sidecar["startupProbe"], &sidecar["readinessProbe"]], [&Value::Null; 2]);
    assert_eq!(sidecar["securityContext"]["readOnlyRootFilesystem"], true);
    assert!(items(&sidecar["volumeMounts"]).all(|mount| mount["readOnly"] == true));
    assert!(sidecar["image"].as_str().unwrap().ends_with(env!("CARGO_PKG_VERSION")));
    sidecar
}

/// From before the driver has made a checkpoint to the SIGTERM that follows its last batch.
fn expect_sync_through_a_pods_life(sidecar: &Value) {
    let (kafka, checkpoint) = (Kafka::from_env(), Checkpoint::absent(&unique("orders")));
    let (topic, group) = (kafka.new_topic(1), kafka.group(&checkpoint.group()));
    kafka.produce(&topic, &[10]);
    let local = [
        (sidecar["args"][1].as_str().unwrap(), checkpoint.location()),
        ("kafka.example.com:9092", &kafka.bootstrap),
    ];
    let mut container = Container::start(sidecar, &local);
    container.daemon.wait_for_log(&["checkpoint_missing"]);
    container.expect_answer(&sidecar["livenessProbe"]["httpGet"]);

    let (first, last) = (offsets(&topic, &[4]), offsets(&topic, &[10]));
    checkpoint.create();
    checkpoint.finish(0, &first);
    group.wait_for(&first);

    // Frozen, so that it learns of the batch and of the end at once.
    let mut daemon = container.daemon;
    daemon.signal("STOP");
    checkpoint.finish(1, &last);
    daemon.signal("TERM");
    daemon.stop("CONT").expect_code(0);
    assert_eq!(group.offsets(&last), last);
}

#[test]
fn spark_submit_keeps_the_templates_sidecar_which_syncs_to_the_last_batch() {
    let pod = submit(&Namespace::new(), &format!("{DEPLOY}/sidecar/driver-pod-template.yaml"));
    expect_sync_through_a_pods_life(expect_native_sidecar(&pod));
}

/// The operator itself does not run here. It hands `template` to spark-submit, as this test does.
#[test]
fn the_operator_examples_templates_make_restricted_pods_that_share_the_checkpoint() {
    let namespace = Namespace::new();
    namespace.kubectl(&["create", "serviceaccount", "spark"]).unwrap();
    let example = format!("{DEPLOY}/sidecar/spark-application.yaml");
    let application = &namespace.create_from(example.as_ref()).unwrap()["spec"];

    let template = &application["driver"]["template"]["spec"];
    let template = file(&json!({"apiVersion": "v1", "kind": "Pod", "spec": template}).to_string());
    let pod = submit(&namespace, path(template.path()));
    let sidecar = expect_native_sidecar(&pod);
    let mounted_at =
        |container: &Value| named(&container["volumeMounts"], "checkpoints")["mountPath"].clone();
    let folder = mounted_at(sidecar);
    assert_eq!(mounted_at(&pod["spec"]["containers"][0]), folder);
    assert!(sidecar["args"][1].as_str().unwrap().starts_with(folder.as_str().unwrap()));
    expect_sync_through_a_pods_life(sidecar);

    let mut executor = application["executor"]["template"].clone();
    executor["spec"]["containers"][0]["image"] = application["image"].clone();
    let executor = namespace.create_pod(&executor).unwrap();
    assert_eq!(mounted_at(&executor["spec"]["containers"][0]), folder);
}

//! Each listener in real Spark.

use std::thread::sleep;
use std::time::{Duration, Instant, SystemTime};

use object_store::ObjectStore;
use serde_json::Value;

use crate::support::checkpoint::Checkpoint;
use crate::support::kafka::Kafka;
use crate::support::proxy::{Mode, Proxy};
use crate::support::spark::Submit;
use crate::support::wait::eventually;
use crate::support::{minio, offsets, report, stack, unique};
use crate::{TOKEN, listen};

fn with_jar(version: &str, url: &str) -> Submit {
    Submit::local()
        .env("SPARK_VERSION", &stack::var(version))
        .jar(&stack::var("LISTENER_JAR"))
        .conf("spark.sql.streaming.streamingQueryListeners", "sparkoffsetsync.Listener")
        .conf("spark.offsetSync.url", url)
}

#[test]
fn the_jar_reports_from_the_oldest_spark() {
    live_through_trouble(|url| {
        (with_jar("OLDEST_SPARK", url).conf("spark.offsetSync.token", TOKEN), Vec::new())
    });
}

#[test]
fn the_jar_reports_from_the_newest_spark() {
    live_through_trouble(|url| {
        (with_jar("NEWEST_SPARK", url).env("SPARK_OFFSET_SYNC__LISTENER__TOKEN", TOKEN), Vec::new())
    });
}

#[test]
fn the_python_listener_reports_from_spark_connect() {
    stack::call(&["connect_start"]);
    live_through_trouble(|url| (Submit::connect(), vec!["--python-listener", url, TOKEN]));
    stack::call(&["stack_stop", "connect"]);
}

/// One job with two queries, of which the daemon can read one checkpoint.
fn live_through_trouble(submit: impl Fn(&str) -> (Submit, Vec<&str>)) {
    let kafka = Kafka::from_env();
    let topic = kafka.new_topic(2);
    let checkpoints = ["watched", "unwatched"].map(|name| Checkpoint::absent(&unique(name)));
    let locations = checkpoints.each_ref().map(Checkpoint::location);
    let groups = checkpoints.each_ref().map(|checkpoint| kafka.group(&checkpoint.group()));
    let config = format!(
        "commit_unwatched = true\n[queries.{}]\ncheckpoint = '{}'",
        groups[0].name.trim_start_matches("spark-"),
        locations[0]
    );
    let address = format!("127.0.0.1:{}", stack::call(&["free_port"]).trim());
    let mut site = listen(&address, &config);
    let proxy = Proxy::start("127.0.0.1:0", &address);
    let url = format!("http://{}", proxy.address);
    let (submit, flags) = submit(&url);
    let spark = submit.start(&topic, &[&locations[..], &["--fail-at", "50"], &flags].concat());

    let mut rounds = 0;
    let mut run_batch = || {
        rounds += 1;
        kafka.produce(&topic, &[3, 5]);
        let end = offsets(&topic, &[3 * rounds, 5 * rounds]);
        locations.iter().for_each(|location| spark.wait_for(location, &end));
        end
    };
    let end = run_batch();
    groups.iter().for_each(|group| group.wait_for(&end));
    eventually("Spark's own figures for both queries", || {
        let has_figures = |query: &&Value| {
            query["spark_name"] == query["name"]
                && query["listener"]["batch_duration_seconds"].as_f64() > Some(0.0)
                && query["listener"]["processing_records_per_second"].as_f64() > Some(0.0)
        };
        (site.queries().iter().filter(has_figures).count() == 2).then_some(())
    });

    for mode in [Mode::Error, Mode::Reset, Mode::Swallow] {
        proxy.set(mode);
        let (_, end) = (run_batch(), run_batch());
        eventually("the fault to fire", || (proxy.spoiled() > 0).then_some(()));
        assert_ne!(groups[1].offsets(&end), end);
        proxy.set(Mode::Pass);
        groups.iter().for_each(|group| group.wait_for(&end));
    }
    let end = site.daemon.while_frozen(|| (run_batch(), run_batch()).1);
    groups.iter().for_each(|group| group.wait_for(&end));
    drop(site);
    let end = run_batch();
    let site = listen(&address, &config);
    groups.iter().for_each(|group| group.wait_for(&end));

    // With no new batch, only the resend can tell the next daemon of the query.
    drop(site);
    let site = listen(&address, &config);
    site.wait_for("the unwatched query", |query| query["group"] == groups[1].name.as_str());

    assert_eq!(end, offsets(&topic, &[30, 50]));
    kafka.produce(&topic, &[0, 1]);
    spark.wait_for_end();
    for (group, location) in groups.iter().zip(locations) {
        let query = site.wait_for("the failure", |query| {
            query["group"] == group.name.as_str() && query["problem"]["reason"] == "job_failed"
        });
        assert!(query["problem"].to_string().contains("Exception"), "{query}");
        let reported = spark.reported(location).unwrap();
        group.wait_for(&reported);
        assert_eq!(kafka.describe(&group.name).offsets, reported);
    }
    assert_eq!(spark.log().matches("Cannot report").count(), 1);
    assert!(!spark.log().contains(TOKEN) && !site.daemon.log().contains(TOKEN));
}

#[test]
fn a_checkpoint_on_minio_that_is_polled_once_a_minute_is_committed_at_once() {
    let (kafka, bucket) = (Kafka::from_env(), unique("bucket"));
    let (topic, login) = (kafka.new_topic(1), minio::new_bucket(&bucket));
    let (location, group) =
        (format!("s3a://{bucket}/job"), kafka.group(&format!("spark-{bucket}")));
    let site = listen(
        "127.0.0.1:0",
        &format!(
            "[queries.{bucket}]\ncheckpoint = '{location}'\npoll_interval = '1m'\n\
             [stores.minio]\nurl = 's3a://{bucket}'\nendpoint = '{}'\n{login}",
            stack::var("MINIO_ENDPOINT")
        ),
    );
    let submit = with_jar("NEWEST_SPARK", &site.url("")).conf("spark.offsetSync.token", TOKEN);
    let spark = submit.minio().start(&topic, &[&location]);
    spark.wait_for(&location, &offsets(&topic, &[0]));
    group.wait_for(&offsets(&topic, &[0]));

    let (store, runtime) = (minio::writer(&bucket), tokio::runtime::Runtime::new().unwrap());
    let started = Instant::now();
    let mut delays = Vec::new();
    for batch in 1..=8 {
        // Pacing keeps a group's commits a second apart.
        sleep(Duration::from_secs(1));
        kafka.produce(&topic, &[1]);
        let end = offsets(&topic, &[batch]);
        while group.offsets(&end) != end {
            assert!(started.elapsed().as_secs() < 120, "polling alone would take 8 minutes");
            sleep(Duration::from_millis(5));
        }
        let committed_at = SystemTime::now();
        // A listing gives milliseconds, where a HEAD gives whole seconds.
        let listing = runtime.block_on(store.list_with_delimiter(Some(&"job/commits".into())));
        let mut files = listing.unwrap().objects.into_iter();
        let file = files.find(|file| file.location.filename() == Some(&batch.to_string())).unwrap();
        delays.push(committed_at.duration_since(file.last_modified.into()).unwrap());
    }
    report(&format!("from commits/N to the group, at worst: {:?}", delays.iter().max().unwrap()));
}

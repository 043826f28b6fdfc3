//! Checkpoint files that are too large, too wide or too old, or that name impossible things.

use std::fs;
use std::os::unix::fs::symlink;

use crate::rig::{RECORDS, Rig};
use crate::support::checkpoint::Checkpoint;
use crate::support::offsets;
use crate::support::site::Site;

fn wide_line(topic: &str, partitions: usize) -> String {
    let entries: Vec<_> = (0..partitions).map(|index| format!(r#""{index}":1"#)).collect();
    format!(r#"{{"{topic}":{{{}}}}}"#, entries.join(","))
}

/// Queries whose batch 0 is finished and has this offsets file. They share it on disk.
fn jobs_with(rig: &Rig, copies: usize, content: impl AsRef<[u8]>) -> Vec<Checkpoint> {
    let jobs: Vec<_> = (0..copies).map(|_| rig.job()).collect();
    let file = |job: &Checkpoint| job.path().join("offsets/0");
    jobs[0].write("offsets/0", content);
    jobs[1..].iter().for_each(|job| fs::hard_link(file(&jobs[0]), file(job)).unwrap());
    jobs.iter().for_each(|job| job.commit(0));
    jobs
}

#[track_caller]
fn assert_refused(rig: &Rig, site: &mut Site, jobs: &[Checkpoint], cause: &str) {
    for job in jobs {
        let line = site.daemon.wait_for_log(&["checkpoint_invalid", job.location(), cause]);
        assert!(line.len() < 1000, "{line:.1000}");
    }
    assert_eq!(rig.kafka.group(&jobs[0].group()).offsets(&rig.at(0)), [].into());
}

#[test]
fn files_with_a_hundred_thousand_sources_are_refused() {
    let mut rig = Rig::new();
    let named: String = (0..100_000).map(|source| format!("\ns{source}:1")).collect();
    let mut jobs = jobs_with(&rig, 2, format!("v2\n{{}}{named}"));
    jobs.extend(jobs_with(&rig, 2, format!("v1\n{{}}{}", "\n1".repeat(8_000_000))));
    let mut site = rig.start();
    assert_refused(&rig, &mut site, &jobs, "over the limit of 1000 sources");
    rig.finish(site, "too many sources");
}

#[test]
fn files_with_over_a_million_partitions_are_refused_however_they_are_spread() {
    let mut rig = Rig::new();
    let topics: Vec<_> = (0..800_000).map(|topic| format!(r#""t{topic}":{{"0":1}}"#)).collect();
    let bodies = [
        wide_line(&rig.topic, 1_400_000),
        vec![wide_line(&rig.topic, 2000); 700].join("\n"),
        format!("{{{}}}", topics.join(",")),
    ];
    let jobs: Vec<_> =
        bodies.iter().flat_map(|body| jobs_with(&rig, 1, format!("v1\n{{}}\n{body}"))).collect();
    let mut site = rig.start();
    assert_refused(&rig, &mut site, &jobs, "over the limit of 100000 partitions");
    rig.finish(site, "too many partitions");
}

#[test]
fn a_file_at_the_limits_is_committed_as_far_as_the_cluster_has_its_partitions() {
    let mut rig = Rig::new();
    let widest = format!("v1\n{{}}\n{}{}", wide_line(&rig.topic, 100_000), "\n-".repeat(999));
    let job = jobs_with(&rig, 1, widest).remove(0);
    let site = rig.start();
    rig.kafka.group(&job.group()).wait_for(&rig.at(1));
    rig.finish(site, "1,000 sources and 100,000 partitions");
}

#[test]
fn many_large_files_are_not_in_memory_at_once() {
    let mut rig = Rig::new();
    let jobs = jobs_with(&rig, 100, [&b"v1\n{}\n\xff"[..], &vec![b'x'; 15 << 20]].concat());
    let mut site = rig.start();
    assert_refused(&rig, &mut site, &jobs, "not UTF-8");
    rig.finish(site, "100 files of 15 MiB");
}

#[test]
fn endless_deep_and_long_winded_files_are_refused_in_few_words() {
    let mut rig = Rig::new();
    let endless = [rig.job()];
    symlink("/dev/zero", endless[0].path().join("offsets/0")).unwrap();
    let deep = jobs_with(&rig, 1, format!("v1\n{{}}\n{}", r#"{"a":"#.repeat(1_000_000)));
    let long = "x".repeat(4 << 20);
    let long_name = jobs_with(&rig, 1, format!("v2\n{{}}\n{long}:1\n{long}:1"));
    let long_id = [rig.job()];
    long_id[0].write("metadata", format!(r#"{{"id":"{long}"}}"#));
    let mut site = rig.start();
    assert_refused(&rig, &mut site, &endless, "over the limit of 16 MiB");
    assert_refused(&rig, &mut site, &deep, "its JSON does not end");
    assert_refused(&rig, &mut site, &long_name, "name is over the limit");
    assert_refused(&rig, &mut site, &long_id, "id is over the limit");
    rig.finish(site, "endless, deep and long-winded files");
}

#[test]
fn a_checkpoint_of_spark_2_0_is_called_too_old() {
    let mut rig = Rig::new();
    let old = [rig.job()];
    fs::remove_file(old[0].path().join("metadata")).unwrap();
    old[0].write("offsets/0", b"\xac\xed\x00\x05sr\x00\x05dummy");
    let mut site = rig.start();
    assert_refused(&rig, &mut site, &old, "older than Spark 2.1");
    rig.finish(site, "Spark 2.0");
}

#[test]
fn a_topic_that_kafka_cannot_have_hides_no_other() {
    let mut rig = Rig::new();
    let job = rig.job();
    job.finish(
        0,
        &[offsets(".", &[5]), offsets("..", &[5]), rig.at(40)].into_iter().flatten().collect(),
    );
    let mut site = rig.start();
    rig.kafka.group(&job.group()).wait_for(&rig.at(40));
    site.daemon.wait_for_log(&["topic_missing", "no topic ."]);
    site.wait_for("the lag of the real topic", |query| {
        query["group"] == *job.group() && query["lag_records"] == RECORDS - 40
    });
    rig.finish(site, "a topic named .");
}

//! Nothing is committed from a bad checkpoint, and the other queries go on.

use std::fs;

use rdkafka::consumer::{BaseConsumer, Consumer};

use crate::job::Job;
use crate::support::checkpoint::Checkpoint;
use crate::support::wait::{PATIENCE, eventually};
use crate::support::{Offsets, offsets, unique};

struct Bad {
    checkpoint: Checkpoint,
    /// The argument for `run`.
    location: String,
    /// The path and the cause that its message must name.
    words: [String; 2],
}

/// Batch 0 is sound in each, so falling back to an older batch would show too.
fn bad_checkpoints(topic: &str) -> Vec<Bad> {
    let sound = || {
        let checkpoint = Checkpoint::new(&unique("bad"));
        checkpoint.finish(0, &offsets(topic, &[1, 1]));
        checkpoint
    };
    let bad = |checkpoint: Checkpoint, inside: &str, file: &str, cause: &str| {
        let location = format!("{}{inside}", checkpoint.location());
        let words = [format!("{location}{file}"), cause.to_owned()];
        Bad { checkpoint, location, words }
    };
    let source = |partitions: &str| format!("v1\n{{}}\n{{\"{topic}\":{{{partitions}").into_bytes();
    let files = [
        (Vec::new(), "empty"),
        (source(r#""0":5,"1":1"#), "does not end"),
        (b"v1\n{}\n\xff\xfe".to_vec(), "UTF-8"),
        ([b"v9", &source(r#""0":5}}"#)[2..]].concat(), "version"),
        (source(r#""0":5,"1":-2}}"#), "negative"),
        (source(r#""0":5,"1":9223372036854775808}}"#), "9223372036854775808"),
        (source(r#""0":5,"0":6}}"#), "twice"),
        ([source(r#""0":5}}"#), vec![b' '; 16 << 20]].concat(), "16 MiB"),
    ];
    let mut all = Vec::from(files.map(|(content, cause)| {
        let checkpoint = sound();
        checkpoint.write("offsets/1", content);
        checkpoint.commit(1);
        bad(checkpoint, "", "/offsets/1", cause)
    }));

    let orphan = sound();
    orphan.commit(1);
    all.push(bad(orphan, "", "/offsets/1", "is missing"));

    // Permissions would not stop root, which may be who runs this.
    let unreadable = sound();
    let commits = unreadable.path().join("commits");
    fs::remove_dir_all(&commits).unwrap();
    std::os::unix::fs::symlink(&commits, &commits).unwrap();
    all.push(bad(unreadable, "", "/commits", "symbolic links"));

    let dstream = Checkpoint::absent(&unique("bad"));
    dstream.write("checkpoint-1505718000000", b"\xac\xed\x00\x05");
    all.push(bad(dstream, "", "", "DStream"));

    let parent = Checkpoint::absent(&unique("bad"));
    Checkpoint::at(parent.path().join("orders")).finish(0, &offsets(topic, &[1, 1]));
    all.push(bad(parent, "", "", "holds some"));

    all.push(bad(sound(), "/offsets", "", "offsets/ folder"));
    all
}

#[test]
fn each_bad_checkpoint_is_explained_once_and_commits_nothing_while_a_good_one_goes_on() {
    let job = Job::new();
    let first = job.finish(0, &[10, 20]);
    let bad = bad_checkpoints(&job.topic);
    let locations: Vec<_> = bad.iter().map(|bad| bad.location.as_str()).collect();

    job.once(&locations).expect_code(1);
    assert_eq!(job.committed(), first);

    let mut daemon = job.start(&[&locations[..], &["--poll-interval", "1s"]].concat());
    for Bad { words: [path, cause], .. } in &bad {
        daemon.wait_for_log(&[path, cause]);
    }
    job.keep_busy(1..5);
    for Bad { words: [path, cause], .. } in &bad {
        assert_eq!(daemon.lines_with(&[path, cause]).len(), 1, "{path}");
    }
    let groups = job.kafka.list_groups();
    let wrong = bad.iter().map(|bad| bad.checkpoint.group()).chain(["spark-offsets".to_owned()]);
    assert_eq!(wrong.filter(|group| groups.contains(group)).collect::<Vec<_>>(), [""; 0]);

    let mended = &bad[0].checkpoint;
    mended.finish(2, &job.at(&[8, 9]));
    job.kafka.group(&mended.group()).wait_for(&job.at(&[8, 9]));
}

#[test]
fn a_mistyped_topic_is_reported_and_never_created_while_the_others_are_committed() {
    let job = Job::new();
    let typo = unique("typo");
    let with_typo = |good: Offsets| good.into_iter().chain(offsets(&typo, &[5])).collect();
    job.checkpoint.finish(0, &with_typo(job.at(&[10, 20])));
    job.once(&[]);
    assert_eq!(job.committed(), job.at(&[10, 20]));

    let mut daemon = job.start(&[]);
    daemon.wait_for_log(&["topic_missing", &typo]);
    job.checkpoint.finish(1, &with_typo(job.at(&[30, 40])));
    job.group.wait_for(&job.at(&[30, 40]));
    daemon.stop("TERM").expect_code(0);

    // A careless client does create a topic here, and its request came after all of ours.
    let control = unique("control");
    let mut careless = job.kafka.client_config();
    let careless: BaseConsumer = careless.set("allow.auto.create.topics", "true").create().unwrap();
    careless.fetch_metadata(Some(&control), PATIENCE).unwrap();
    let topics =
        eventually("the control", || Some(job.kafka.topics()).filter(|all| all.contains(&control)));
    assert!(!topics.contains(&typo));
}

#[test]
fn offsets_past_the_log_end_are_committed_but_flagged() {
    let job = Job::new();
    let beyond = job.finish(0, &[10, 5000]);
    let mut daemon = job.start(&[]);
    job.group.wait_for(&beyond);
    daemon.wait_for_log(&["WARN", "past the", &job.topic]);
}

//! `forget` deletes our groups, and no others.

use crate::job::Job;
use crate::support::offsets;

#[test]
fn it_deletes_a_group_that_bears_the_mark_and_says_how_to_keep_it_gone() {
    let job = Job::new();
    job.finish(0, &[10, 20]);
    job.once(&[]).expect_code(0);
    assert!(job.kafka.list_groups().contains(&job.group.name));

    let forgotten = job.forget().expect_code(0);
    assert!(forgotten.stdout.contains(&job.group.name), "{forgotten:?}");
    assert!(forgotten.stdout.contains("daemon"), "{forgotten:?}");
    assert!(!job.kafka.list_groups().contains(&job.group.name));
}

#[test]
fn it_refuses_someone_elses_group() {
    let job = Job::new();
    let theirs = job.at(&[1, 2]);
    job.group.commit(&theirs);

    let refused = job.forget().expect_code(1);
    assert!(refused.stderr.contains(&job.group.name), "{refused:?}");
    assert_eq!(job.committed(), theirs);
}

#[test]
fn it_refuses_a_group_that_is_only_partly_ours() {
    let job = Job::new();
    let mut all = job.finish(0, &[10, 20]);
    job.once(&[]).expect_code(0);
    let theirs = offsets(&job.kafka.new_topic(1), &[0]);
    job.group.commit(&theirs);
    all.extend(theirs);

    job.forget().expect_code(1);
    assert_eq!(job.group.offsets(&all), all);
}

#[test]
fn it_says_so_when_there_is_no_such_group() {
    let job = Job::new();
    let refused = job.forget().expect_code(1);
    assert!(refused.stderr.contains(&job.group.name), "{refused:?}");
}

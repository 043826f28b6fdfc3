//! Several daemons that share queries through Kafka's group coordinator. Gaps are printed, not
//! asserted.

mod alerts;
mod fleet;
#[allow(dead_code)]
#[path = "../status/prometheus.rs"]
mod prometheus;
#[allow(dead_code)]
#[path = "../faults/scene.rs"]
mod scene;
#[path = "../support/mod.rs"]
mod support;

use std::time::Instant;

use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::{Offset, TopicPartitionList};

use fleet::{Fleet, QUERIES};
use support::report;
use support::wait::eventually;

/// The broker advertises one port for a proxy.
static PROXY: parking_lot::Mutex<()> = parking_lot::Mutex::new(());

#[test]
fn three_replicas_share_the_queries_and_carry_on_through_a_kill_a_newcomer_and_a_stop() {
    let mut fleet = Fleet::new(12);
    (0..3).for_each(|_| fleet.add_replica());
    let shares = fleet.settle(3);
    assert_eq!(shares.iter().sum::<usize>(), QUERIES);

    fleet.replicas[0].signal("KILL");
    let gap = fleet.longest_gap_until_shared_by(2);
    report(&format!("longest gap after kill -9: {gap:.1?}"));

    fleet.add_replica();
    let gap = fleet.longest_gap_until_shared_by(3);
    report(&format!("longest gap as a replica joined: {gap:.1?}"));

    fleet.replicas[1].signal("TERM");
    let gap = fleet.longest_gap_until_shared_by(2);
    report(&format!("longest gap after a clean stop: {gap:.1?}"));
    fleet.assert_groups_hold_the_newest_batch();
}

#[test]
fn a_spare_takes_over_from_a_frozen_replica_whose_late_commit_is_repaired() {
    let mut fleet = Fleet::new(1);
    fleet.add_replica();
    assert_eq!(fleet.settle(1), [QUERIES]);
    fleet.add_replica();
    fleet.replicas[1].wait_for_log(&["share changed"]);
    assert_eq!(fleet.settle(1), [QUERIES, 0]);
    let group = fleet.kafka.group(&fleet.checkpoints[0].group());
    let stale = fleet.newest_offsets();
    group.wait_for(&stale);
    let stale_mark = group.marks(&stale).remove(0);

    fleet.replicas[0].signal("STOP");
    assert_eq!(fleet.settle(1), [0, QUERIES]);
    fleet.replicas[0].signal("CONT");
    fleet.replicas[0].wait_for_nth_log(2, &["share changed"]);
    fleet.settle(1);
    fleet.assert_groups_hold_the_newest_batch();

    // The worst that a replica can do on waking: a commit that was on its way as it froze.
    let mut list = TopicPartitionList::new();
    let ((topic, partition), offset) = stale.first_key_value().unwrap();
    let mut item = list.add_partition(topic, *partition);
    item.set_offset(Offset::Offset(*offset)).unwrap();
    item.set_metadata(stale_mark);
    let late: BaseConsumer =
        fleet.kafka.client_config().set("group.id", fleet.checkpoints[0].group()).create().unwrap();
    late.commit(&list, CommitMode::Sync).unwrap();
    let since = Instant::now();
    group.wait_for(&fleet.newest_offsets());
    report(&format!("a late commit was repaired after {:.1?}", since.elapsed()));
}

#[test]
fn a_replica_that_cannot_reach_the_coordinator_stops_committing() {
    let _alone = PROXY.lock();
    let mut fleet = Fleet::new(2);
    let proxy = fleet.add_replica_with_coordinator_behind_proxy();
    assert_eq!(fleet.settle(1), [QUERIES]);
    drop(proxy);
    fleet.replicas[0].wait_for_log(&["judges every job, but commits nothing"]);
    assert_eq!(fleet.run_batches(3), [0]);
}

#[test]
fn a_missing_coordination_topic_is_reported_and_never_created() {
    let mut fleet = Fleet::new(0);
    fleet.add_replica();
    fleet.replicas[0].wait_for_log(&["the cluster has no topic", "kafka-topics.sh"]);
    assert!(!fleet.kafka.topics().contains(&fleet.coordination_topic));
    fleet.kafka.create_topic(&fleet.coordination_topic, 2);
    eventually("the replica to get its share", || {
        (fleet.run_batches(1) == [QUERIES]).then_some(())
    });
}

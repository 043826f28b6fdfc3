//! A real consumer never shares its partitions with our member.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use rdkafka::ClientContext;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext, Rebalance};

use crate::job::{Job, KAFKA_4_4, Seen, on_both};
use crate::support::report;
use crate::support::wait::eventually;

/// How many partitions each rebalance gave the consumer, or took from it.
#[derive(Default)]
struct Changes(Mutex<Vec<isize>>);

impl ClientContext for Changes {}

impl ConsumerContext for Changes {
    fn post_rebalance(&self, _: &BaseConsumer<Self>, rebalance: &Rebalance) {
        self.0.lock().unwrap().push(match rebalance {
            Rebalance::Assign(list) => list.count() as isize,
            Rebalance::Revoke(list) => -(list.count() as isize),
            Rebalance::Error(error) => panic!("{error}"),
        });
    }
}

struct Stranger(BaseConsumer<Changes>);

impl Stranger {
    /// Returns once it has both partitions.
    fn join(job: &Job, protocol: &str) -> Self {
        let mut config = job.kafka.client_config();
        config.set("group.id", &job.group).set("group.protocol", protocol);
        let stranger = Self(config.create_with_context(Changes::default()).unwrap());
        stranger.0.subscribe(&[&job.topic]).unwrap();
        eventually("both partitions", || {
            (stranger.changes().iter().sum::<isize>() == 2).then_some(())
        });
        stranger
    }

    fn changes(&self) -> Vec<isize> {
        while self.0.poll(Duration::from_millis(10)).is_some() {}
        self.0.context().0.lock().unwrap().clone()
    }

    fn expect_peace(&self, seconds: u64) {
        let (before, started) = (self.changes(), Instant::now());
        eventually("time to pass", || {
            assert_eq!(self.changes(), before);
            (started.elapsed().as_secs() >= seconds).then_some(())
        });
    }
}

#[test]
fn a_group_with_someone_elses_members_or_offsets_is_not_joined() {
    on_both(|job| {
        let stranger = Stranger::join(&job, "classic");
        let mut daemon = job.command("run", &["--member"]);
        daemon.wait_for_log(&["group_conflict", "has live members"]);
        assert!(job.command("check", &[]).wait().expect_code(1).stdout.contains("1 live member"));
        stranger.expect_peace(20);
        daemon.while_frozen(|| {
            drop(stranger);
            job.kafka.group(&job.group).commit(&job.finished);
        });
        daemon.wait_for_log(&["group_conflict", "another writer"]);
        job.expect_for(20, &Seen::empty());
    });
}

fn meet_a_stranger(job: &Job, protocol: &str) -> Vec<isize> {
    let mut daemon = job.member();
    let started = Instant::now();
    let stranger = Stranger::join(job, protocol);
    report(&format!("a {protocol} consumer had all partitions after {:.1?}", started.elapsed()));
    daemon.wait_for_log(&["group_conflict", "has live members"]);
    job.forget().expect_code(1);
    stranger.expect_peace(20);
    let changes = stranger.changes();
    drop(stranger);
    daemon.wait_for_nth_log(2, &["joined the group"]);
    job.expect(&Seen::stable(&job.finished));
    changes
}

#[test]
fn a_stranger_who_comes_later_gets_every_partition_in_its_first_rebalance() {
    on_both(|job| assert_eq!(meet_a_stranger(&job, "classic"), [2]));
}

#[test]
fn a_stranger_of_the_newer_protocol_gets_every_partition_and_loses_none() {
    let changes = meet_a_stranger(&Job::start(KAFKA_4_4), "consumer");
    assert!(changes.iter().all(|change| *change >= 0), "{changes:?}");
}

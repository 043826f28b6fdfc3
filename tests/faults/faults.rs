//! Each fault, with the proof that it fired, and the recovery from it.

use std::thread::sleep;
use std::time::Duration;

use crate::rig::Rig;
use crate::support::kafka::Kafka;
use crate::support::proxy::Mode;
use crate::support::stack;
use crate::support::wait::eventually;

pub const BROKERS: [&str; 3] = ["broker-1", "broker-2", "broker-3"];

pub fn kill_a_broker(rig: &Rig) {
    let broker = take_down_a_leader(rig, |broker| stack::call(&["stack_stop", broker]));
    rig.catches_up("a killed broker's groups moved");
    restart(rig, &[broker]);
}

pub fn freeze_a_broker(rig: &Rig) {
    let broker = take_down_a_leader(rig, |broker| stack::call(&["stack_signal", broker, "STOP"]));
    rig.catches_up("a frozen broker's groups moved");
    stack::call(&["stack_signal", broker, "CONT"]);
    wait_until_whole(&rig.kafka);
    rig.catches_up("the broker woke");
}

pub fn restart_each_broker(rig: &Rig) {
    for broker in BROKERS {
        stack::call(&["stack_stop", broker, "TERM"]);
        assert!(stack::log(broker).contains("shut down completed"));
        rig.catches_up("a stopped broker's groups moved");
        restart(rig, &[broker]);
    }
}

pub fn kill_every_broker(rig: &Rig) {
    let complaints = || rig.daemon.lines_with(&["kafka_unavailable"]).len();
    let before = complaints();
    for broker in BROKERS {
        stack::call(&["stack_stop", broker]);
    }
    eventually("the daemon to notice the outage", || (complaints() > before).then_some(()));
    restart(rig, &BROKERS);
}

/// The cluster stays healthy, so the broker keeps its groups.
pub fn cut_off_a_broker(rig: &Rig, mode: Mode) {
    let proxy = &rig.brokers[fastrand::usize(..3)];
    proxy.set(mode);
    eventually("its groups to fall behind", || (rig.far_behind() >= 4).then_some(()));
    sleep(Duration::from_secs(6));
    assert_eq!(rig.far_behind(), 4, "the other brokers' groups go on");
    assert!(proxy.spoiled() > 0);
    proxy.set(Mode::Pass);
    rig.catches_up(&format!("a broker's connections: {mode:?}"));
}

pub fn spoil_the_store(rig: &Rig, mode: Mode) {
    rig.store.set(mode);
    eventually("its groups to fall behind", || (rig.far_behind() == 6).then_some(()));
    rig.wait_for_newest(&rig.jobs.local);
    assert!(rig.store.spoiled() > 0);
    rig.store.set(Mode::Pass);
    rig.catches_up(&format!("the store's connections: {mode:?}"));
}

/// Returns once another broker has its groups.
fn take_down_a_leader(rig: &Rig, take_down: impl Fn(&str) -> String) -> &'static str {
    let id = eventually("the leaders", || rig.kafka.offsets_leaders())[fastrand::usize(..6)].0;
    take_down(BROKERS[id as usize - 1]);
    eventually("its groups to move", || {
        rig.kafka.offsets_leaders()?.iter().all(|(leader, _)| *leader != id).then_some(())
    });
    BROKERS[id as usize - 1]
}

fn restart(rig: &Rig, brokers: &[&str]) {
    for step in ["stack_rerun", "kafka_wait"] {
        brokers.iter().for_each(|broker| drop(stack::call(&[step, broker])));
    }
    rig.catches_up(&format!("{} started", brokers.join(", ")));
    wait_until_whole(&rig.kafka);
}

/// Until every replica is in sync, and each broker leads its share again.
pub fn wait_until_whole(kafka: &Kafka) {
    eventually("the cluster to be whole", || {
        let partitions = kafka.offsets_leaders()?;
        let leads = |id| partitions.iter().filter(|partition| **partition == (id, 3)).count();
        (1..=3).all(|id| leads(id) == 2).then_some(())
    });
}

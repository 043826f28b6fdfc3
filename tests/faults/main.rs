//! Faults of brokers, stores and logs. Those here hit a cluster of three under steady batches, and
//! those in `alerts` are watched by a real Prometheus.

#[path = "../support/mod.rs"]
mod support;

#[allow(dead_code)]
#[path = "../status/prometheus.rs"]
mod prometheus;
#[allow(dead_code)]
#[path = "../brokers/wire.rs"]
mod wire;

mod alerts;
mod faults;
mod history;
mod jobs;
mod rig;
mod scene;

use std::thread::sleep;
use std::time::Duration;

use parking_lot::RwLock;
use rig::Rig;
use support::proxy::Mode;

/// A test that breaks the cluster of three, or times its recovery, runs alone.
static MACHINE: RwLock<()> = RwLock::new(());

#[test]
fn it_survives_brokers_that_are_killed_frozen_restarted_and_all_gone() {
    let _alone = MACHINE.write();
    let rig = Rig::direct();
    faults::kill_a_broker(&rig);
    faults::freeze_a_broker(&rig);
    faults::restart_each_broker(&rig);
    faults::kill_every_broker(&rig);
    rig.finish();
}

#[test]
fn a_broker_that_is_cut_off_holds_up_only_its_own_groups() {
    let _alone = MACHINE.write();
    let rig = Rig::proxied();
    for mode in [Mode::Swallow, Mode::Reset] {
        faults::cut_off_a_broker(&rig, mode);
    }
    rig.finish();
}

#[test]
fn it_survives_a_store_that_errors_hangs_or_resets() {
    let _alone = MACHINE.write();
    let rig = Rig::direct();
    for mode in [Mode::Error, Mode::Hang, Mode::Reset] {
        faults::spoil_the_store(&rig, mode);
    }
    rig.finish();
}

#[test]
fn fifty_kills_lose_nothing() {
    let _alone = MACHINE.write();
    let (mut rig, mut random) = (Rig::direct(), fastrand::Rng::with_seed(1));
    for kill in 0..50 {
        // On a busy machine, the other kills may all come before the first commit.
        if kill % 4 == 0 {
            rig.daemon.wait_for_log(&["syncing"]);
        }
        rig.daemon.signal("KILL");
        let next = rig.new_daemon();
        let killed = std::mem::replace(&mut rig.daemon, next).wait();
        assert_eq!(killed.code, None);
        assert!(!killed.stderr.contains("group_conflict"), "{}", killed.stderr);
        sleep(Duration::from_millis(random.u64(..1200)));
    }
    rig.catches_up("the last start");
    rig.finish();
}

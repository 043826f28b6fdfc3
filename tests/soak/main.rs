//! One daemon through half an hour of faults.

#[path = "../support/mod.rs"]
mod support;

#[path = "../faults/faults.rs"]
mod faults;
#[path = "../faults/history.rs"]
mod history;
#[path = "../faults/jobs.rs"]
mod jobs;
#[allow(dead_code)]
#[path = "../faults/rig.rs"]
mod rig;

use std::thread::sleep;
use std::time::{Duration, Instant};

use rig::Rig;
use support::proxy::Mode;
use support::{process, report};

const LENGTH: Duration = Duration::from_secs(30 * 60);

#[derive(Debug)]
struct Footprint {
    resident_mb: f64,
    threads: usize,
    file_descriptors: usize,
}

#[test]
fn memory_threads_and_file_descriptors_stay_flat() {
    let (rig, started) = (Rig::proxied(), Instant::now());
    let mut after_round = Vec::new();
    while started.elapsed() < LENGTH {
        faults::kill_a_broker(&rig);
        faults::freeze_a_broker(&rig);
        faults::restart_each_broker(&rig);
        faults::kill_every_broker(&rig);
        faults::cut_off_a_broker(&rig, Mode::Swallow);
        for mode in [Mode::Error, Mode::Hang, Mode::Reset] {
            faults::spoil_the_store(&rig, mode);
        }
        // Lets the threads that were started for a fault end.
        sleep(Duration::from_secs(15));
        let pid = rig.daemon.pid();
        let footprint = Footprint {
            resident_mb: process::resident_mb(pid),
            threads: process::threads(pid),
            file_descriptors: process::file_descriptors(pid),
        };
        report(&format!("after {:.0?}: {footprint:.1?}", started.elapsed()));
        after_round.push(footprint);
    }
    let [first, .., last] = &after_round[..] else { panic!("too few rounds to compare") };
    assert!(last.resident_mb <= first.resident_mb * 1.1);
    // The pools of threads and connections breathe a little.
    assert!(last.threads <= first.threads + 2);
    assert!(last.file_descriptors <= first.file_descriptors + 6);
    rig.finish();
}

//! What real kommitted shows of a group with a member, and of one without.

use std::thread::sleep;
use std::time::{Duration, Instant};

use crate::job::{Job, KAFKA_3_9};
use crate::support::wait::eventually;
use crate::support::{http, report, stack};

const WATCH_FOR: Duration = Duration::from_secs(180);
const JOB_DIES_AFTER: Duration = Duration::from_secs(40);

/// Each job's lag on each partition that kommitted shows.
fn scrape(jobs: &[Job; 2]) -> [Vec<i64>; 2] {
    let metrics = http::get(&format!("http://{}/metrics", stack::var("KOMMITTED_ADDRESS"))).body;
    jobs.each_ref().map(|job| {
        let series = metrics.lines().filter(|line| {
            line.starts_with("kmtd_kafka_consumer_partition_lag_offset{")
                && line.contains(&format!("group=\"{}\"", job.group))
        });
        let values =
            series.map(|line| line.rsplit_once("} ").unwrap().1.split(' ').next().unwrap());
        // It gives -1 for an owned partition on which it has seen no commit.
        values.map(|value| value.parse().unwrap()).filter(|lag| *lag >= 0).collect()
    })
}

#[test]
fn kommitted_shows_the_member_in_every_scrape_and_loses_the_group_without_one() {
    let mut jobs = [(); 2].map(|()| Job::start(KAFKA_3_9));
    let _daemons = [jobs[0].member(), jobs[1].command("run", &[])];
    let advance = |jobs: &mut [Job; 2]| {
        for job in jobs {
            job.kafka.produce(&job.topic, &[1, 1]);
            job.run_batch();
        }
    };
    eventually("kommitted to show both groups", || {
        advance(&mut jobs);
        sleep(Duration::from_secs(2));
        std::net::TcpStream::connect(stack::var("KOMMITTED_ADDRESS")).ok()?;
        scrape(&jobs).iter().all(|lags| lags.len() == 2).then_some(())
    });

    let (started, mut scrapes, mut misses) = (Instant::now(), 0, 0);
    while started.elapsed() < WATCH_FOR {
        if started.elapsed() < JOB_DIES_AFTER && scrapes % 5 == 0 {
            advance(&mut jobs);
        }
        let [with, without] = scrape(&jobs);
        // The job stays 99 records behind, and kommitted's sample of the log end may be older.
        assert!(with.len() == 2 && with.iter().all(|lag| (80..=100).contains(lag)), "{with:?}");
        scrapes += 1;
        misses += usize::from(without.len() < 2);
        sleep(Duration::from_secs(1));
    }
    report(&format!(
        "of {scrapes} scrapes, all had the member and {misses} lacked the other group"
    ));
    assert!(misses > 0);
}

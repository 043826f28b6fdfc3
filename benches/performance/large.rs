//! Large fleets as they are really run: many globs, long logs, and `lag` after an outage.

use std::fs;
use std::thread::sleep;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use rdkafka::producer::{BaseProducer, BaseRecord, Producer};

use crate::Scale;
use crate::fleet::{Fleet, Observed, PARTITIONS, finish, position, topic_of, topics_for};
use crate::footprint::idle_cycle;
use crate::measure::{footprints, sleep_until};
use crate::support::checkpoint::{COMMIT_FILE, Checkpoint, offsets_file};
use crate::support::daemon::{self, Daemon};
use crate::support::kafka::Kafka;
use crate::support::wait::PATIENCE;
use crate::support::{stack, unique};
use crate::table::{Row, count, time};

const QUERIES_A_GLOB: usize = 10;

pub fn many_globs(scale: Scale) -> Vec<Row> {
    let (kafka, queries, folder) =
        (Kafka::from_env(), scale.count(10_000), stack::dir().join(unique("teams")));
    let (topics, mut config) = (topics_for(&kafka, queries), String::new());
    for query in 0..queries {
        let team = folder.join(format!("team{}", query / QUERIES_A_GLOB));
        Checkpoint::at(team.join(format!("q{query}")))
            .finish(0, &position(topic_of(&topics, query), 0));
        if query % QUERIES_A_GLOB == 0 {
            config += &format!("[queries.team{query}]\ncheckpoint = '{}/*'\n", team.display());
        }
    }
    let file = folder.join("sync.toml");
    fs::write(&file, config).unwrap();
    let mut command = Observed::command(&kafka, &format!("--config={}", file.display()));
    let mut observed = Observed::spawn(command.args(["--listen", "127.0.0.1:0"]));
    observed.first_sync(queries);
    let _scraping = observed.scrape();
    observed.daemon.signal("HUP");
    sleep(scale.seconds(10));
    let (idle, result) = idle_cycle(&[observed.daemon.pid()], scale).remove(0);
    vec![Row {
        what: format!(
            "{} idle queries under {} globs, with `--listen`, after a reload",
            count(queries),
            count(queries / QUERIES_A_GLOB)
        ),
        target: "125 MB or less; 5% of a core",
        result,
        baseline: String::new(),
        is_met: Some(idle.peak_mb <= 125.0 && idle.percent_of_core <= 5.0),
    }]
}

pub fn long_log(scale: Scale) -> Vec<Row> {
    let (kafka, sizes) = (Kafka::from_env(), [100, scale.count(100_000) as u64]);
    let topic = topics_for(&kafka, 1).remove(0);
    kafka.produce(&topic, &[1000; PARTITIONS]);
    let first_text = offsets_file(&[&position(&topic, 0)]);
    let mut jobs = sizes.map(|kept| {
        let checkpoint = Checkpoint::at(stack::dir().join(unique("kept")).join("q"));
        for batch in 0..kept {
            fs::write(checkpoint.path().join(format!("offsets/{batch}")), &first_text).unwrap();
            fs::write(checkpoint.path().join(format!("commits/{batch}")), COMMIT_FILE).unwrap();
        }
        let mut command = Observed::command(&kafka, checkpoint.location());
        let mut observed = Observed::spawn(command.args(["--listen", "127.0.0.1:0"]));
        observed.first_sync(1);
        (kept, checkpoint, observed.scrape(), observed)
    });
    let (window, started) = (scale.seconds(30), Instant::now());
    let pids = jobs.each_ref().map(|job| job.3.daemon.pid());
    let used = std::thread::scope(|scope| {
        let measuring = scope.spawn(|| footprints(&pids, window));
        for new in 0..window.as_secs() * 10 {
            for (kept, checkpoint, ..) in &jobs {
                finish(checkpoint, kept + new, &position(&topic, new));
                checkpoint.remove_batch(new);
            }
            sleep_until(started + Duration::from_millis(100 * (new + 1)));
        }
        measuring.join().unwrap()
    });
    for (kept, _, _, observed) in &mut jobs {
        observed.acknowledgement("q", *kept + window.as_secs() * 10 - 1);
    }
    vec![Row {
        what: format!("{} kept batches, 10 new a second", count(sizes[1] as usize)),
        target: "as with 100 kept",
        result: format!("{:.2}% of a core", used[1].percent_of_core),
        baseline: format!("100 kept: {:.2}%", used[0].percent_of_core),
        // The kernel counts in steps of 10 ms.
        is_met: Some(used[1].percent_of_core <= 1.2 * used[0].percent_of_core + 0.1),
    }]
}

/// Each partition has two hours of records, and the jobs stand 55 to 65 minutes behind.
pub fn lag(scale: Scale) -> Vec<Row> {
    const RECORDS: u64 = 600;
    let (kafka, queries) = (Kafka::from_env(), scale.count(10_000));
    let topics = topics_for(&kafka, queries);
    let (fleet, now) =
        (Fleet::new(&topics, queries), SystemTime::now().duration_since(UNIX_EPOCH).unwrap());
    let producer: BaseProducer = kafka.client_config().create().unwrap();
    for topic in &topics {
        for (partition, record) in
            (0..PARTITIONS as i32).flat_map(|it| (0..RECORDS).map(move |record| (it, record)))
        {
            let time = now - Duration::from_secs(12 * (RECORDS - record));
            let record = BaseRecord::<(), _>::to(topic).partition(partition).payload("");
            producer
                .send(record.timestamp(time.as_millis() as i64))
                .map_err(|(error, _)| error)
                .unwrap();
        }
        producer.flush(PATIENCE).unwrap();
    }
    for (query, checkpoint) in fleet.checkpoints.iter().enumerate() {
        checkpoint.finish(1, &position(topic_of(&topics, query), 275 + query as u64 % 50));
    }
    let [without, with] = ["false", "true"].map(|searches| {
        let mut lag =
            daemon::command(&["lag", &fleet.glob(), "--bootstrap-server", &kafka.bootstrap]);
        let started = Instant::now();
        let table =
            Daemon::spawn(lag.env("SPARK_OFFSET_SYNC__CLUSTERS__MAIN__SEARCH_BY_TIME", searches))
                .wait()
                .expect_code(0)
                .stdout;
        let dated = table.lines().skip(1).filter(|row| row.split_whitespace().nth(3) != Some("?"));
        assert_eq!(dated.count(), if searches == "true" { queries } else { 0 });
        started.elapsed()
    });
    vec![Row {
        what: format!("`lag` on {} lagging queries", count(queries)),
        target: "the table within 30 s",
        result: time(with),
        baseline: format!("with `search_by_time = false`: {}", time(without)),
        is_met: Some(with.as_secs() < 30),
    }]
}

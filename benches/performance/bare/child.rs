//! Bare clients as processes of their own, so that their memory and processor time can be read.

use std::io::{BufRead, BufReader, stdin};
use std::process::{self, Command, Stdio};
use std::time::{Duration, Instant};

use rdkafka::consumer::{CommitMode, Consumer};

use super::{CHILD, Client, consumer, marked};
use crate::fleet::{position, topic_of};
use crate::support::kafka::Kafka;
use crate::support::unique;

/// Consumers cost so much that a small machine cannot hold one for each of 10,000 groups.
const MOST_CONSUMERS: usize = 1000;
const TIME_FOR_CONSUMERS: Duration = Duration::from_secs(15);

/// Has committed to its groups, and idles until it is dropped.
pub struct Child {
    process: process::Child,
    pub groups: usize,
    /// From the start of the process to the last acknowledgement.
    pub took: Duration,
}

impl Child {
    /// One client that makes the requests of the daemon's first sync.
    pub fn first_sync(kafka: &Kafka, topics: &[String], groups: usize) -> Self {
        Self::start("first-sync", kafka, topics, groups)
    }

    /// A consumer for each group, for as many groups as it gets to.
    pub fn consumers(kafka: &Kafka, topics: &[String], groups: usize) -> Self {
        Self::start("consumers", kafka, topics, groups.min(MOST_CONSUMERS))
    }

    pub fn pid(&self) -> u32 {
        self.process.id()
    }

    fn start(kind: &str, kafka: &Kafka, topics: &[String], groups: usize) -> Self {
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.args([CHILD, kind, &kafka.bootstrap, &groups.to_string()]).args(topics);
        let started = Instant::now();
        let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let line = BufReader::new(process.stdout.take().unwrap()).lines().next();
        let groups = line.expect("the bare client gets done").unwrap().parse().unwrap();
        Self { process, groups, took: started.elapsed() }
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        // This closes its input first.
        let _ = self.process.wait();
    }
}

pub fn main(arguments: &[String]) -> ! {
    let [kind, bootstrap, groups, topics @ ..] = arguments else { panic!("too few arguments") };
    let groups: usize = groups.parse().unwrap();
    let list = |query| marked(&position(topic_of(topics, query), 0));
    if kind == "consumers" {
        let deadline = Instant::now() + TIME_FOR_CONSUMERS;
        let consumers = (0..groups).take_while(|_| Instant::now() < deadline).map(|query| {
            let consumer = consumer(bootstrap, &unique("consumer"));
            consumer.commit(&list(query), CommitMode::Sync).unwrap();
            consumer
        });
        let consumers = Vec::from_iter(consumers);
        idle(consumers.len())
    }
    let client = Client::connect(bootstrap);
    let used = topics.iter().position(|topic| topic == topic_of(topics, groups - 1)).unwrap();
    topics[..=used].iter().for_each(|topic| client.look_at(topic));
    for query in 0..groups {
        let group = unique("bare");
        client.fetch_offsets(&group);
        client.commit(&group, &list(query));
    }
    client.drain();
    idle(groups)
}

fn idle(groups: usize) -> ! {
    println!("{groups}");
    let _ = stdin().read_line(&mut String::new());
    process::exit(0)
}

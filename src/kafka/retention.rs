//! How long topics keep their records. It takes the DescribeConfigs ACL, which is optional.

use std::collections::BTreeMap;
use std::ffi::CString;
use std::time::Duration;

use tokio::time::Instant;

use super::ffi::Request;
use super::logs::{Logs, Topic};
use super::topics::PARTITIONS_PER_REQUEST;
use crate::offsets::Partition;

const ASK_EVERY: Duration = Duration::from_secs(600);
/// Brokers log each refusal.
const ASK_AFTER_REFUSAL: Duration = Duration::from_secs(3600);
const ASK_AFTER_SILENCE: Duration = Duration::from_secs(30);

#[derive(Default)]
pub(super) struct Retention {
    time: Option<Duration>,
    good_until: Option<Instant>,
}

impl Logs {
    /// `None` where it is unknown, or where age deletes nothing.
    pub fn retention(&self, partition: &Partition) -> Option<Duration> {
        self.topic(partition)?.retention.lock().time
    }

    /// For the topics of `all`, which are on this cluster, where it is time to ask.
    pub async fn learn_retention(&self, all: Vec<&Self>) {
        let now = Instant::now();
        let topics = all.into_iter().flat_map(|logs| &logs.topics).map(|topic| &**topic);
        let due = topics.filter(|topic| topic.retention.lock().good_until < Some(now));
        let due: BTreeMap<&str, &Topic> = due.map(|topic| (&*topic.name, topic)).collect();
        for topic in due.values() {
            topic.retention.lock().good_until = Some(now + ASK_AFTER_SILENCE);
        }
        let names: Vec<_> = due.keys().filter_map(|name| CString::new(*name).ok()).collect();
        let link = &self.sampler.link;
        let Some(broker) = link.brokers.lock().in_order(&[]).first().copied() else { return };
        for names in names.chunks(PARTITIONS_PER_REQUEST) {
            let request = Request::DescribeTopicConfigs(names);
            let Ok(reply) = link.ask(broker, |client| client.send(&request, broker)).await else {
                return;
            };
            for found in reply.described {
                let Some(topic) = due.get(found.name.as_str()) else { continue };
                let pause = match found.error {
                    Some(code) if !super::errors::is_missing_topic(code) => ASK_AFTER_REFUSAL,
                    _ => ASK_EVERY,
                };
                *topic.retention.lock() =
                    Retention { time: time_kept(&found.configs), good_until: Some(now + pause) };
            }
        }
    }
}

fn time_kept(configs: &BTreeMap<String, String>) -> Option<Duration> {
    let deletes = configs.get("cleanup.policy")?.contains("delete");
    // -1 means for ever.
    let millis = configs.get("retention.ms")?.parse().ok()?;
    deletes.then(|| Duration::from_millis(millis))
}

//! Asks any broker about topics: their partitions and leaders, and how long they keep records.

use std::ffi::CString;
use std::sync::Arc;
use std::time::Duration;

use super::api::ByTopic;
use super::connection::Connection;
use super::errors;
use super::ffi::{Described, Request};
use super::lookup::PARTITIONS_PER_REQUEST;
use crate::problem::Problem;

/// Also tells librdkafka the leaders, which it does not look up again by itself.
pub async fn describe(
    connection: &Connection,
    names: &[Arc<str>],
    first_broker: Option<i32>,
) -> Result<ByTopic<Described>, Problem> {
    let topics =
        ask(connection, names, |names| Request::DescribeTopics(names), first_broker).await?;
    let leaders = topics.values().flatten().flat_map(|topic| topic.leaders.values());
    leaders.flatten().for_each(|leader| connection.hear_of(*leader));
    Ok(topics)
}

/// It takes the DescribeConfigs ACL, which is optional.
pub async fn retentions(connection: &Connection, names: &[Arc<str>]) -> ByTopic<Option<Duration>> {
    let topics = ask(connection, names, |names| Request::DescribeTopicConfigs(names), None).await;
    topics.into_iter().flatten().map(|(name, topic)| (name, topic.map(time_kept))).collect()
}

async fn ask(
    connection: &Connection,
    names: &[Arc<str>],
    request: fn(&[CString]) -> Request<'_>,
    first_broker: Option<i32>,
) -> Result<ByTopic<Described>, Problem> {
    let names: Vec<_> = names.iter().filter_map(|name| CString::new(&**name).ok()).collect();
    let mut topics = ByTopic::new();
    for names in names.chunks(PARTITIONS_PER_REQUEST) {
        let reply = connection.ask_any(&request(names), first_broker).await;
        for topic in reply.map_err(|code| connection.explain_about_topics(code))?.described {
            let problem = |code| errors::about_topic(code, &topic.name, 0, connection.context());
            topics.insert(topic.name.clone(), topic.error.map(problem).map_or(Ok(topic), Err));
        }
    }
    Ok(topics)
}

fn time_kept(Described { configs, .. }: Described) -> Option<Duration> {
    let deletes = configs.get("cleanup.policy")?.contains("delete");
    // -1 means for ever.
    let millis = configs.get("retention.ms")?.parse().ok()?;
    deletes.then(|| Duration::from_millis(millis))
}

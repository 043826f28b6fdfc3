//! How long topics keep their records. It takes the DescribeConfigs ACL, which is optional.

use std::collections::BTreeMap;
use std::ffi::CString;
use std::sync::Arc;
use std::time::Duration;

use super::api::ByTopic;
use super::connection::Connection;
use super::errors;
use super::ffi::Request;
use super::lookup::PARTITIONS_PER_REQUEST;

pub async fn ask(connection: &Connection, names: &[Arc<str>]) -> ByTopic<Option<Duration>> {
    let mut retentions = ByTopic::new();
    let names: Vec<_> = names.iter().filter_map(|name| CString::new(&**name).ok()).collect();
    let broker = connection.brokers.lock().in_order(&[]).first().copied();
    let Some(broker) = broker else { return retentions };
    for names in names.chunks(PARTITIONS_PER_REQUEST) {
        let request = Request::DescribeTopicConfigs(names);
        let Ok(reply) = connection.ask(broker, |client| client.send(&request, broker)).await else {
            break;
        };
        for topic in reply.described {
            let problem = |code| errors::about_topic(code, &topic.name, 0, connection.context());
            let retention = topic.error.map(problem).map_or(Ok(time_kept(&topic.configs)), Err);
            retentions.insert(topic.name, retention);
        }
    }
    retentions
}

fn time_kept(configs: &BTreeMap<String, String>) -> Option<Duration> {
    let deletes = configs.get("cleanup.policy")?.contains("delete");
    // -1 means for ever.
    let millis = configs.get("retention.ms")?.parse().ok()?;
    deletes.then(|| Duration::from_millis(millis))
}

//! Asks for topics' partitions and their leaders.

use std::ffi::CString;
use std::sync::Arc;

use super::api::ByTopic;
use super::code::Code;
use super::connection::Connection;
use super::errors;
use super::ffi::{Described, Request};
use crate::problem::Problem;

/// Also tells librdkafka the leaders, which it does not look up again by itself.
pub async fn describe(
    connection: &Connection,
    names: &[Arc<str>],
    first_broker: Option<i32>,
) -> Result<ByTopic<Described>, Problem> {
    connection.reach().await?;
    let names: Vec<_> = names.iter().filter_map(|name| CString::new(&**name).ok()).collect();
    let brokers = connection.brokers.lock().in_order(&[first_broker]);
    let mut reply = Err(Code::ALL_BROKERS_DOWN);
    for &broker in brokers.iter().take(2) {
        let request = Request::DescribeTopics(&names);
        reply = connection.ask(broker, |client| client.send(&request, broker)).await;
        if reply.is_ok() || connection.refuses_login() {
            break;
        }
    }
    let topics = reply.map_err(|code| connection.explain_about_topics(code))?.described;
    let leaders = topics.iter().flat_map(|topic| &topic.leaders).filter_map(|(_, leader)| *leader);
    leaders.for_each(|leader| connection.hear_of(leader));
    let checked = topics.into_iter().map(|topic| {
        let problem = |code| errors::about_topic(code, &topic.name, 0, connection.context());
        (topic.name.clone(), topic.error.map(problem).map_or(Ok(topic), Err))
    });
    Ok(checked.collect())
}

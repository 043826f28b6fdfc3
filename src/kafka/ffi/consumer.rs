//! Calls on a consumer itself. rdkafka's own `commit` and `fetch_metadata` must not be used, since
//! they read a broker's error code as an enum.

use std::ffi::CString;
use std::ptr;
use std::time::Duration;

use rdkafka::bindings::*;
use rdkafka::client::Client;
use rdkafka::{ClientContext, TopicPartitionList};

use super::raw::{self, items, text};
use crate::kafka::code::{Code, Known, Named};

/// The brokers, and one topic.
pub struct Metadata {
    /// Each one's id and address.
    pub brokers: Vec<(i32, String)>,
    /// The leader of each partition, in order.
    pub leaders: Result<Vec<i32>, Code>,
}

/// Asks any broker, and blocks until it answers.
pub fn metadata<C: ClientContext>(
    client: &Client<C>,
    topic: &str,
    timeout: Duration,
) -> Option<Metadata> {
    let (client, name) = (client.native_ptr(), CString::new(topic).ok()?);
    let mut found = ptr::null();
    // SAFETY: both results are checked before use, and each is destroyed after its last use.
    unsafe {
        let topic = rd_kafka_topic_new(client, name.as_ptr(), ptr::null_mut());
        if topic.is_null() {
            return None;
        }
        let error = raw::fetch_metadata(client, 0, topic, &mut found, timeout.as_millis() as i32);
        rd_kafka_topic_destroy(topic);
        if error != 0 {
            return None;
        }
        let brokers = items((*found).brokers, (*found).broker_cnt as usize).iter();
        let brokers = brokers.map(|it| (it.id, format!("{}:{}", text(it.host), it.port))).collect();
        let leaders = match (*found).topic_cnt {
            0 => Err(Known(Named::BadMessage)),
            _ => leaders((*found).topics),
        };
        rd_kafka_metadata_destroy(found);
        Some(Metadata { brokers, leaders })
    }
}

/// Blocks until a broker has told it. rdkafka's own `fetch_cluster_id` leaks the string.
pub fn cluster_id<C: ClientContext>(client: &Client<C>, timeout: Duration) -> Option<String> {
    // SAFETY: the client is alive. The string is ours, and is freed after it has been copied.
    unsafe {
        let found = rd_kafka_clusterid(client.native_ptr(), timeout.as_millis() as i32);
        let id = text(found);
        rd_kafka_mem_free(client.native_ptr(), found.cast());
        Some(id).filter(|id| !id.is_empty())
    }
}

/// The name of every group that we may describe, of any kind. Asks every broker, and blocks.
pub fn group_names<C: ClientContext>(
    client: &Client<C>,
    timeout: Duration,
) -> Result<Vec<String>, Code> {
    let (mut found, millis) = (ptr::null(), timeout.as_millis() as i32);
    // SAFETY: the list is checked for null, and destroyed after its last use. No reference is made
    // to a group, which holds an error code.
    unsafe {
        let error = raw::list_groups(client.native_ptr(), ptr::null(), &mut found, millis);
        let mut names = Vec::new();
        if !found.is_null() {
            let groups = (0..(*found).group_cnt as usize).map(|n| (*found).groups.add(n));
            names.extend(groups.map(|group| text((*group).group)));
            rd_kafka_group_list_destroy(found);
        }
        Code::new(error).map_or(Ok(names), Err)
    }
}

unsafe fn leaders(topic: *const rd_kafka_metadata_topic_t) -> Result<Vec<i32>, Code> {
    // SAFETY: the topic is alive. No reference is made to anything that holds an error code.
    unsafe {
        raw::error_field(&raw const (*topic).err).map_or(Ok(()), Err)?;
        let partitions = (0..(*topic).partition_cnt as usize).map(|n| (*topic).partitions.add(n));
        let mut leaders: Vec<_> = partitions.map(|it| ((*it).id, (*it).leader)).collect();
        leaders.sort_unstable();
        Ok(leaders.into_iter().map(|(_, leader)| leader).collect())
    }
}

/// Starts a member's commit. Its outcome comes as an event.
pub fn commit<C: ClientContext>(client: &Client<C>, list: &TopicPartitionList) -> Result<(), Code> {
    // SAFETY: both are alive. librdkafka copies the list, and keeps a hold of its own on the queue.
    let error = unsafe {
        let queue = rd_kafka_queue_get_consumer(client.native_ptr());
        assert!(!queue.is_null(), "the consumer has no group.id");
        let error = raw::commit(client.native_ptr(), list.ptr(), queue, None, ptr::null_mut());
        rd_kafka_queue_destroy(queue);
        error
    };
    Code::new(error).map_or(Ok(()), Err)
}

/// Blocks until the consumer has said what it still had to say to its group.
pub fn close<C: ClientContext>(client: &Client<C>) {
    // SAFETY: the client is alive. Closing it again when it is dropped does nothing.
    unsafe {
        // While it closes, librdkafka prints its log lines on stderr, past our logger.
        rd_kafka_set_log_level(client.native_ptr(), 0);
        raw::close(client.native_ptr());
    }
}

/// rdkafka's own token callback cannot pass SASL extensions.
pub fn set_oauth_token<C: ClientContext>(
    client: &Client<C>,
    token: &str,
    expires_at_ms: i64,
    principal: &str,
    extensions: &[(String, String)],
) -> Result<(), String> {
    let c_string = |text: &str| CString::new(text).map_err(|_| "a NUL character in the token");
    let (token, principal) = (c_string(token)?, c_string(principal)?);
    let pairs = extensions.iter().flat_map(|(key, value)| [c_string(key), c_string(value)]);
    let pairs = pairs.collect::<Result<Vec<_>, _>>()?;
    let mut pointers: Vec<_> = pairs.iter().map(|text| text.as_ptr()).collect();
    let mut error = [0; 256];
    // SAFETY: every string outlives the call, which copies them and ends `error` with a NUL.
    unsafe {
        let result = rd_kafka_oauthbearer_set_token(
            client.native_ptr(),
            token.as_ptr(),
            expires_at_ms,
            principal.as_ptr(),
            pointers.as_mut_ptr(),
            pointers.len(),
            error.as_mut_ptr(),
            error.len(),
        );
        Code::new(result as i32).map_or(Ok(()), |_| Err(text(error.as_ptr())))
    }
}

//! A consumer's events. rdkafka's own `poll` must not be used, since it reads a broker's error code
//! as an enum.

use std::ptr;
use std::time::{Duration, Instant};

use rdkafka::bindings::*;
use rdkafka::client::Client;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::{ClientContext, TopicPartitionList};

use super::raw::{self, text};
use super::reply::{Reply, rows};
use crate::kafka::code::{Code, Known, Named};
use crate::offsets::Partition;

/// After `Assigned` and `Revoked`, librdkafka waits for [`assign`] or [`unassign`].
pub enum Event {
    Error(Code),
    Assigned(Vec<Partition>),
    Revoked(Vec<Partition>),
    Committed(Result<Reply, Code>),
}

/// Waits for the next event of a consumer that has a `group.id`. Log lines go to its context, and
/// records are dropped.
pub fn next_event<C: ClientContext>(client: &Client<C>, timeout: Duration) -> Option<Event> {
    let deadline = Instant::now() + timeout;
    loop {
        let wait = deadline.saturating_duration_since(Instant::now()).as_millis() as i32;
        // SAFETY: the client is alive. The event is checked for null, and nothing that points into
        // it outlives it.
        let copied = unsafe {
            let queue = rd_kafka_queue_get_consumer(client.native_ptr());
            assert!(!queue.is_null(), "the consumer has no group.id");
            let event = rd_kafka_queue_poll(queue, wait);
            rd_kafka_queue_destroy(queue);
            if event.is_null() {
                return None;
            }
            let copied = read(client, event);
            rd_kafka_event_destroy(event);
            copied
        };
        if copied.is_some() || wait == 0 {
            return copied;
        }
    }
}

/// Answers `Assigned`. Only these partitions are fetched, whatever the group has assigned.
pub fn assign<C: ClientContext>(client: &Client<C>, partitions: &[Partition]) {
    let list = list_of(partitions);
    // SAFETY: both are alive, and librdkafka copies the list.
    unsafe {
        if is_cooperative(client) {
            rd_kafka_error_destroy(rd_kafka_incremental_assign(client.native_ptr(), list.ptr()));
        } else {
            rd_kafka_assign(client.native_ptr(), list.ptr());
        }
    }
}

/// Answers `Revoked`.
pub fn unassign<C: ClientContext>(client: &Client<C>, partitions: &[Partition]) {
    let list = list_of(partitions);
    // SAFETY: as in `assign`.
    unsafe {
        if is_cooperative(client) {
            rd_kafka_error_destroy(rd_kafka_incremental_unassign(client.native_ptr(), list.ptr()));
        } else {
            rd_kafka_assign(client.native_ptr(), ptr::null());
        }
    }
}

pub fn list_of(partitions: &[Partition]) -> TopicPartitionList {
    let mut list = TopicPartitionList::with_capacity(partitions.len());
    for partition in partitions {
        list.add_partition(&partition.topic, partition.index);
    }
    list
}

fn is_cooperative<C: ClientContext>(client: &Client<C>) -> bool {
    // SAFETY: the client is alive, and the name is static or null.
    unsafe { text(rd_kafka_rebalance_protocol(client.native_ptr())) == "COOPERATIVE" }
}

unsafe fn read<C: ClientContext>(
    client: &Client<C>,
    event: *mut rd_kafka_event_t,
) -> Option<Event> {
    // SAFETY: the event is alive, and each accessor is called on the type that it is made for.
    unsafe {
        let error = raw::event_error(event);
        match rd_kafka_event_type(event) {
            RD_KAFKA_EVENT_LOG => {
                log(client, event);
                None
            }
            RD_KAFKA_EVENT_ERROR => {
                let reason = text(rd_kafka_event_error_string(event));
                client.context().log(RDKafkaLogLevel::Error, "EVENT", reason.trim());
                error.map(Event::Error)
            }
            RD_KAFKA_EVENT_REBALANCE => {
                let rows = rows(rd_kafka_event_topic_partition_list(event));
                let partitions = rows.into_iter().map(|row| row.partition).collect();
                Some(match error {
                    Some(Known(Named::AssignPartitions)) => Event::Assigned(partitions),
                    _ => Event::Revoked(partitions),
                })
            }
            RD_KAFKA_EVENT_OFFSET_COMMIT => {
                let rows = rows(rd_kafka_event_topic_partition_list(event));
                // If every partition was refused, the event repeats the last one's error.
                Some(Event::Committed(match error {
                    Some(code) if rows.is_empty() || rows.iter().any(|row| row.error.is_none()) => {
                        Err(code)
                    }
                    _ => Ok(Reply { rows, ..Reply::default() }),
                }))
            }
            _ => None,
        }
    }
}

unsafe fn log<C: ClientContext>(client: &Client<C>, event: *mut rd_kafka_event_t) {
    const SYSLOG_DEBUG: i32 = 7;
    let (mut facility, mut line, mut level) = (ptr::null(), ptr::null(), 0);
    // SAFETY: the event is a live log event, and owns both strings.
    let (facility, line) = unsafe {
        rd_kafka_event_log(event, &mut facility, &mut line, &mut level);
        (text(facility), text(line))
    };
    let level = if level < SYSLOG_DEBUG { RDKafkaLogLevel::Info } else { RDKafkaLogLevel::Debug };
    client.context().log(level, facility.trim(), line.trim());
}

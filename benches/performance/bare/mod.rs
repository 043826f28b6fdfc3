//! The baseline: librdkafka with nothing on top. It shares no code with the daemon.

#![allow(unsafe_code)]

pub mod child;

use std::cell::Cell;
use std::ffi::CString;
use std::time::{Duration, Instant};
use std::{ptr, slice};

use rdkafka::bindings::rd_kafka_resp_err_t::RD_KAFKA_RESP_ERR_NO_ERROR as NO_ERROR;
use rdkafka::bindings::*;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::{ClientConfig, Offset, TopicPartitionList};

use crate::fleet::{position, topics_for};
use crate::support::kafka::Kafka;
use crate::support::wait::PATIENCE;
use crate::support::{Offsets, unique};

/// The first argument that makes this program a bare client.
pub const CHILD: &str = "--bare-client";

/// As for the daemon: a broker refuses a much larger commit.
const PARTITIONS_PER_COMMIT: usize = 500;
const REQUESTS_IN_FLIGHT: usize = 32;
/// As long as what the daemon stores with each offset.
const MARK_LENGTH: usize = 106;

/// Makes the offsets topic exist, and the broker's JVM compile what both sides will use.
pub fn warm_up(bootstrap: &str, groups: usize) {
    let kafka = Kafka::at(bootstrap);
    let offsets = position(&topics_for(&kafka, 1)[0], 0);
    // Several, so that every partition of the offsets topic has loaded.
    (0..6).for_each(|_| kafka.group(&unique("warm")).commit(&offsets));
    let (client, list) = (Client::connect(bootstrap), marked(&offsets));
    for group in (0..groups).map(|_| unique("warm")) {
        client.fetch_offsets(&group);
        client.commit(&group, &list);
    }
    client.drain();
}

pub fn marked(offsets: &Offsets) -> TopicPartitionList {
    let (mut list, mark) = (TopicPartitionList::new(), "m".repeat(MARK_LENGTH));
    for ((topic, partition), &offset) in offsets {
        let mut item = list.add_partition(topic, *partition);
        item.set_offset(Offset::Offset(offset)).unwrap();
        item.set_metadata(&mark);
    }
    list
}

pub fn consumer(bootstrap: &str, group: &str) -> BaseConsumer {
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", bootstrap).set("group.id", group);
    config.set("enable.auto.commit", "false").set("enable.metrics.push", "false");
    config.set("socket.nagle.disable", "true").create().unwrap()
}

/// Sends admin requests to a cluster's only broker, and panics unless each succeeds.
pub struct Client {
    consumer: BaseConsumer,
    queue: *mut rd_kafka_queue_t,
    options: *mut rd_kafka_AdminOptions_t,
    in_flight: Cell<usize>,
}

impl Client {
    pub fn connect(bootstrap: &str) -> Self {
        let consumer = consumer(bootstrap, "bare");
        let metadata = consumer.fetch_metadata(Some("__consumer_offsets"), PATIENCE).unwrap();
        let (client, broker) = (consumer.client().native_ptr(), metadata.brokers()[0].id());
        let mut text = [0; 128];
        // SAFETY: the client is alive, and `drop` frees both objects before it.
        unsafe {
            let options =
                rd_kafka_AdminOptions_new(client, rd_kafka_admin_op_t::RD_KAFKA_ADMIN_OP_ANY);
            let pinned = rd_kafka_AdminOptions_set_broker(options, broker, text.as_mut_ptr(), 128);
            assert_eq!(pinned, NO_ERROR);
            Self { queue: rd_kafka_queue_new(client), options, consumer, in_flight: Cell::new(0) }
        }
    }

    /// One commit, from before it is sent to its acknowledgement.
    pub fn time_commit(&self, group: &str, offsets: &Offsets) -> Duration {
        let rows = Vec::from_iter(offsets.clone());
        let parts = rows.chunks(PARTITIONS_PER_COMMIT).map(|rows| rows.iter().cloned().collect());
        let lists: Vec<_> = parts.map(|part| marked(&part)).collect();
        let started = Instant::now();
        lists.iter().for_each(|list| self.commit(group, list));
        self.drain();
        started.elapsed()
    }

    pub fn commit(&self, group: &str, list: &TopicPartitionList) {
        let (client, group) = (self.make_room(), CString::new(group).unwrap());
        // SAFETY: librdkafka copies the request before the call returns.
        unsafe {
            let mut request = rd_kafka_AlterConsumerGroupOffsets_new(group.as_ptr(), list.ptr());
            rd_kafka_AlterConsumerGroupOffsets(client, &mut request, 1, self.options, self.queue);
            rd_kafka_AlterConsumerGroupOffsets_destroy(request);
        }
    }

    pub fn fetch_offsets(&self, group: &str) {
        let (client, group) = (self.make_room(), CString::new(group).unwrap());
        // SAFETY: as in `commit`.
        unsafe {
            let mut request = rd_kafka_ListConsumerGroupOffsets_new(group.as_ptr(), ptr::null());
            rd_kafka_ListConsumerGroupOffsets(client, &mut request, 1, self.options, self.queue);
            rd_kafka_ListConsumerGroupOffsets_destroy(request);
        }
    }

    /// Asks for the topic's leaders, then for its log ends.
    pub fn look_at(&self, topic: &str) {
        let metadata = self.consumer.fetch_metadata(Some(topic), PATIENCE).unwrap();
        let mut list = TopicPartitionList::new();
        for partition in metadata.topics()[0].partitions() {
            list.add_partition_offset(topic, partition.id(), Offset::End).unwrap();
        }
        // SAFETY: as in `commit`.
        unsafe { rd_kafka_ListOffsets(self.make_room(), list.ptr(), self.options, self.queue) }
    }

    pub fn drain(&self) {
        self.wait_until_in_flight(0);
    }

    fn make_room(&self) -> *mut rd_kafka_t {
        self.wait_until_in_flight(REQUESTS_IN_FLIGHT - 1);
        self.in_flight.update(|count| count + 1);
        self.consumer.client().native_ptr()
    }

    fn wait_until_in_flight(&self, at_most: usize) {
        while self.in_flight.get() > at_most {
            // SAFETY: librdkafka answers every request. The accessor gives null for other kinds of
            // event, and nothing that points into the event outlives it.
            unsafe {
                let event = rd_kafka_queue_poll(self.queue, -1);
                assert_eq!(rd_kafka_event_error(event), NO_ERROR);
                let commit = rd_kafka_event_AlterConsumerGroupOffsets_result(event);
                if !commit.is_null() {
                    let group = *rd_kafka_AlterConsumerGroupOffsets_result_groups(commit, &mut 0);
                    let list = &*rd_kafka_group_result_partitions(group);
                    for partition in slice::from_raw_parts(list.elems, list.cnt as usize) {
                        assert_eq!(partition.err, NO_ERROR);
                    }
                }
                rd_kafka_event_destroy(event);
            }
            self.in_flight.update(|count| count - 1);
        }
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        // SAFETY: no one else holds these, and the client is dropped after them.
        unsafe {
            rd_kafka_AdminOptions_destroy(self.options);
            rd_kafka_queue_destroy(self.queue);
        }
    }
}

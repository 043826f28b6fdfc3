//! Sends admin requests, and hands each reply to whoever asked.
//!
//! Every request goes to a broker that the caller names. Left to find a group's coordinator by
//! itself, librdkafka 2.16 aborts the process when that broker dies and comes back.

use std::collections::HashMap;
use std::ffi::{CStr, CString, c_void};
use std::ptr;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use rdkafka::TopicPartitionList;
use rdkafka::bindings::*;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};
use tokio::sync::oneshot;

use super::reply::{self, Reply};
use crate::kafka::code::Code;

/// An admin request. librdkafka copies what it needs before `send` returns.
pub enum Request<'a> {
    Commit(&'a CStr, &'a TopicPartitionList),
    FetchOffsets(&'a CStr),
    DeleteOffsets(&'a CStr, &'a TopicPartitionList),
    DeleteGroup(&'a CStr),
    DescribeGroup(&'a CStr),
    DescribeTopics(&'a [CString]),
    DescribeTopicConfigs(&'a [CString]),
    ListOffsets(&'a TopicPartitionList, Isolation),
}

/// Whether a log ends where its oldest open transaction begins.
pub type Isolation = rd_kafka_IsolationLevel_t;

/// A consumer that never subscribes, with a queue for the replies to its admin requests.
/// An `AdminClient` would crash on NOT_COORDINATOR, and creates topics by default.
pub struct Handle<C: ConsumerContext> {
    queue: *mut rd_kafka_queue_t,
    waiting: Mutex<HashMap<usize, oneshot::Sender<Result<Reply, Code>>>>,
    next_id: AtomicUsize,
    pub consumer: BaseConsumer<C>,
}

// SAFETY: librdkafka's queues lock themselves, and may be used from any thread.
unsafe impl<C: ConsumerContext> Send for Handle<C> {}
// SAFETY: as for `Send`.
unsafe impl<C: ConsumerContext> Sync for Handle<C> {}

impl<C: ConsumerContext> Handle<C> {
    pub fn new(consumer: BaseConsumer<C>) -> Self {
        // SAFETY: the client is alive, and `drop` frees the queue before it.
        let queue = unsafe { rd_kafka_queue_new(consumer.client().native_ptr()) };
        Self { queue, waiting: Mutex::default(), next_id: AtomicUsize::new(1), consumer }
    }

    /// librdkafka answers every request, at the latest when `timeout` is over.
    pub fn send(
        &self,
        request: &Request,
        broker: i32,
        timeout: Duration,
    ) -> oneshot::Receiver<Result<Reply, Code>> {
        let (sender, receiver) = oneshot::channel();
        let id = self.next_id.fetch_add(1, Ordering::Relaxed);
        self.waiting.lock().insert(id, sender);
        let (client, queue) = (self.consumer.client().native_ptr(), self.queue);
        let (mut text, millis) = ([0; 128], timeout.as_millis() as i32);
        // SAFETY: all pointers outlive the call that takes them, and each `_new` has its `_destroy`.
        // The opaque value is a plain number that nothing dereferences.
        unsafe {
            let options =
                rd_kafka_AdminOptions_new(client, rd_kafka_admin_op_t::RD_KAFKA_ADMIN_OP_ANY);
            let (error, length) = (text.as_mut_ptr(), text.len());
            let pinned = rd_kafka_AdminOptions_set_broker(options, broker, error, length);
            assert!(
                pinned == rd_kafka_resp_err_t::RD_KAFKA_RESP_ERR_NO_ERROR,
                "broker id {broker} is out of range"
            );
            rd_kafka_AdminOptions_set_request_timeout(options, millis, error, length);
            rd_kafka_AdminOptions_set_opaque(options, ptr::without_provenance_mut::<c_void>(id));
            let error = rd_kafka_AdminOptions_set_include_authorized_operations(options, 1);
            rd_kafka_error_destroy(error);
            match *request {
                Request::Commit(group, list) => {
                    let mut commit =
                        rd_kafka_AlterConsumerGroupOffsets_new(group.as_ptr(), list.ptr());
                    rd_kafka_AlterConsumerGroupOffsets(client, &mut commit, 1, options, queue);
                    rd_kafka_AlterConsumerGroupOffsets_destroy(commit);
                }
                Request::FetchOffsets(group) => {
                    let mut fetch =
                        rd_kafka_ListConsumerGroupOffsets_new(group.as_ptr(), ptr::null());
                    rd_kafka_ListConsumerGroupOffsets(client, &mut fetch, 1, options, queue);
                    rd_kafka_ListConsumerGroupOffsets_destroy(fetch);
                }
                Request::DeleteOffsets(group, list) => {
                    let mut delete =
                        rd_kafka_DeleteConsumerGroupOffsets_new(group.as_ptr(), list.ptr());
                    rd_kafka_DeleteConsumerGroupOffsets(client, &mut delete, 1, options, queue);
                    rd_kafka_DeleteConsumerGroupOffsets_destroy(delete);
                }
                Request::DeleteGroup(group) => {
                    let mut delete = rd_kafka_DeleteGroup_new(group.as_ptr());
                    rd_kafka_DeleteGroups(client, &mut delete, 1, options, queue);
                    rd_kafka_DeleteGroup_destroy(delete);
                }
                Request::DescribeGroup(group) => {
                    rd_kafka_DescribeConsumerGroups(client, &mut group.as_ptr(), 1, options, queue);
                }
                Request::DescribeTopics(names) => {
                    let mut names: Vec<_> = names.iter().map(|name| name.as_ptr()).collect();
                    let topics =
                        rd_kafka_TopicCollection_of_topic_names(names.as_mut_ptr(), names.len());
                    rd_kafka_DescribeTopics(client, topics, options, queue);
                    rd_kafka_TopicCollection_destroy(topics);
                }
                Request::DescribeTopicConfigs(names) => {
                    let kind = rd_kafka_ResourceType_t::RD_KAFKA_RESOURCE_TOPIC;
                    let new = |name: &CString| rd_kafka_ConfigResource_new(kind, name.as_ptr());
                    let mut topics: Vec<_> =
                        names.iter().map(new).filter(|topic| !topic.is_null()).collect();
                    let (start, count) = (topics.as_mut_ptr(), topics.len());
                    rd_kafka_DescribeConfigs(client, start, count, options, queue);
                    rd_kafka_ConfigResource_destroy_array(start, count);
                }
                Request::ListOffsets(list, isolation) => {
                    let error = rd_kafka_AdminOptions_set_isolation_level(options, isolation);
                    rd_kafka_error_destroy(error);
                    rd_kafka_ListOffsets(client, list.ptr(), options, queue)
                }
            }
            rd_kafka_AdminOptions_destroy(options);
        }
        receiver
    }

    /// Waits for one reply and hands it to whoever asked.
    pub fn deliver_reply(&self, timeout: Duration) {
        // SAFETY: the event is checked for null, and nothing that points into it outlives it.
        let (id, reply) = unsafe {
            let event = rd_kafka_queue_poll(self.queue, timeout.as_millis() as i32);
            if event.is_null() {
                return;
            }
            let copied = (rd_kafka_event_opaque(event).addr(), reply::read(event));
            rd_kafka_event_destroy(event);
            copied
        };
        if let Some(sender) = self.waiting.lock().remove(&id) {
            // The asker may have given up.
            let _ = sender.send(reply);
        }
    }
}

impl<C: ConsumerContext> Drop for Handle<C> {
    fn drop(&mut self) {
        // SAFETY: no one else holds the queue, and the client is dropped after this.
        unsafe { rd_kafka_queue_destroy(self.queue) }
    }
}

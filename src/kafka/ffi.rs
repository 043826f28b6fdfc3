//! The librdkafka calls that rdkafka does not wrap. All of the project's `unsafe` is here.
//!
//! Every admin call goes to a broker that the caller names. Left to find a group's coordinator
//! by itself, librdkafka 2.16 aborts the process when that broker dies and comes back.

use std::collections::{BTreeMap, HashMap};
use std::ffi::{CStr, CString, c_char, c_void};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;
use std::{ptr, slice};

use parking_lot::Mutex;
use rdkafka::bindings::rd_kafka_AclOperation_t as Operation;
use rdkafka::bindings::*;
use rdkafka::client::Client;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};
use rdkafka::types::RDKafkaErrorCode as Code;
use rdkafka::{ClientContext, TopicPartitionList};
use tokio::sync::oneshot;

use crate::offsets::Partition;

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
#[derive(Clone, Copy, PartialEq)]
pub enum Isolation {
    ReadUncommitted,
    ReadCommitted,
}

/// Each kind of request fills the parts that it has.
#[derive(Debug, Default)]
pub struct Reply {
    pub rows: Vec<Row>,
    pub described: Vec<Described>,
}

#[derive(Debug)]
pub struct Row {
    pub partition: Partition,
    pub error: Option<Code>,
    pub offset: i64,
    pub metadata: String,
    /// In milliseconds; negative where there is none.
    pub timestamp: i64,
}

/// A group or a topic.
#[derive(Debug, Default)]
pub struct Described {
    pub name: String,
    pub error: Option<Code>,
    pub members: usize,
    /// A topic's id, or zero.
    pub id: u128,
    /// Each partition, with its leader.
    pub leaders: Vec<(i32, Option<i32>)>,
    /// `None` if the broker does not say.
    pub allowed: Option<Allowed>,
    pub configs: BTreeMap<String, String>,
}

#[derive(Clone, Copy, Debug)]
pub struct Allowed {
    pub read: bool,
    pub delete: bool,
}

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
        let mut text = [0; 128];
        // SAFETY: all pointers outlive the call that takes them, and each `_new` has its `_destroy`.
        // The opaque value is a plain number that nothing dereferences.
        unsafe {
            let options =
                rd_kafka_AdminOptions_new(client, rd_kafka_admin_op_t::RD_KAFKA_ADMIN_OP_ANY);
            let (error, length) = (text.as_mut_ptr(), text.len());
            let pinned = rd_kafka_AdminOptions_set_broker(options, broker, error, length);
            assert!(code(pinned).is_none(), "broker id {broker} is out of range");
            rd_kafka_AdminOptions_set_request_timeout(
                options,
                timeout.as_millis() as i32,
                error,
                length,
            );
            rd_kafka_AdminOptions_set_opaque(options, ptr::without_provenance_mut::<c_void>(id));
            rd_kafka_error_destroy(rd_kafka_AdminOptions_set_include_authorized_operations(
                options, 1,
            ));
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
                    if isolation == Isolation::ReadCommitted {
                        let level =
                            rd_kafka_IsolationLevel_t::RD_KAFKA_ISOLATION_LEVEL_READ_COMMITTED;
                        rd_kafka_error_destroy(rd_kafka_AdminOptions_set_isolation_level(
                            options, level,
                        ));
                    }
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
            let copied = (rd_kafka_event_opaque(event).addr(), reply(event));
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
        code(result).map_or(Ok(()), |_| Err(text(error.as_ptr())))
    }
}

/// # Safety
/// `event` is a live admin result.
unsafe fn reply(event: *mut rd_kafka_event_t) -> Result<Reply, Code> {
    let mut reply = Reply::default();
    // SAFETY: each accessor is called on the type of event that it is made for.
    unsafe {
        code(rd_kafka_event_error(event)).map_or(Ok(()), Err)?;
        let groups = match rd_kafka_event_type(event) {
            RD_KAFKA_EVENT_ALTERCONSUMERGROUPOFFSETS_RESULT => {
                array(rd_kafka_AlterConsumerGroupOffsets_result_groups, event)
            }
            RD_KAFKA_EVENT_LISTCONSUMERGROUPOFFSETS_RESULT => {
                array(rd_kafka_ListConsumerGroupOffsets_result_groups, event)
            }
            RD_KAFKA_EVENT_DELETECONSUMERGROUPOFFSETS_RESULT => {
                array(rd_kafka_DeleteConsumerGroupOffsets_result_groups, event)
            }
            RD_KAFKA_EVENT_DELETEGROUPS_RESULT => array(rd_kafka_DeleteGroups_result_groups, event),
            RD_KAFKA_EVENT_DESCRIBECONSUMERGROUPS_RESULT => {
                for &group in array(rd_kafka_DescribeConsumerGroups_result_groups, event) {
                    error_code(rd_kafka_ConsumerGroupDescription_error(group))
                        .map_or(Ok(()), Err)?;
                    reply.described.push(Described {
                        members: rd_kafka_ConsumerGroupDescription_member_count(group),
                        allowed: allowed(
                            rd_kafka_ConsumerGroupDescription_authorized_operations,
                            group,
                        ),
                        ..Described::default()
                    });
                }
                &[]
            }
            RD_KAFKA_EVENT_DESCRIBETOPICS_RESULT => {
                let topics = array(rd_kafka_DescribeTopics_result_topics, event);
                reply.described = topics.iter().map(|&found| topic(found)).collect();
                &[]
            }
            RD_KAFKA_EVENT_DESCRIBECONFIGS_RESULT => {
                let topics = array(rd_kafka_DescribeConfigs_result_resources, event);
                reply.described = topics.iter().map(|&found| topic_configs(found)).collect();
                &[]
            }
            RD_KAFKA_EVENT_LISTOFFSETS_RESULT => {
                for &info in array(rd_kafka_ListOffsets_result_infos, event) {
                    let timestamp = rd_kafka_ListOffsetsResultInfo_timestamp(info);
                    reply.rows.push(Row {
                        timestamp,
                        ..row(&*rd_kafka_ListOffsetsResultInfo_topic_partition(info))
                    });
                }
                &[]
            }
            _ => return Err(Code::BadMessage),
        };
        for &group in groups {
            error_code(rd_kafka_group_result_error(group)).map_or(Ok(()), Err)?;
            if let Some(list) = rd_kafka_group_result_partitions(group).as_ref() {
                reply
                    .rows
                    .extend(items(list.elems, list.cnt as usize).iter().map(|item| row(item)));
            }
        }
    }
    Ok(reply)
}

unsafe fn topic(topic: *const rd_kafka_TopicDescription_t) -> Described {
    // SAFETY: the description is alive, and a missing leader is checked for.
    unsafe {
        let leaders = array(rd_kafka_TopicDescription_partitions, topic).iter().map(|&info| {
            let leader = rd_kafka_TopicPartitionInfo_leader(info);
            let id = (!leader.is_null()).then(|| rd_kafka_Node_id(leader));
            (rd_kafka_TopicPartitionInfo_partition(info), id.filter(|id| *id >= 0))
        });
        let id = rd_kafka_TopicDescription_topic_id(topic);
        let [high, low] =
            [rd_kafka_Uuid_most_significant_bits(id), rd_kafka_Uuid_least_significant_bits(id)]
                .map(|half| u128::from(half.cast_unsigned()));
        Described {
            id: high << 64 | low,
            name: text(rd_kafka_TopicDescription_name(topic)),
            error: error_code(rd_kafka_TopicDescription_error(topic)),
            leaders: leaders.collect(),
            allowed: allowed(rd_kafka_TopicDescription_authorized_operations, topic),
            ..Described::default()
        }
    }
}

unsafe fn topic_configs(topic: *const rd_kafka_ConfigResource_t) -> Described {
    // SAFETY: the resource is alive, and `text` reads a missing value as empty.
    unsafe {
        let configs = array(rd_kafka_ConfigResource_configs, topic).iter().map(|&entry| {
            (text(rd_kafka_ConfigEntry_name(entry)), text(rd_kafka_ConfigEntry_value(entry)))
        });
        Described {
            name: text(rd_kafka_ConfigResource_name(topic)),
            error: code(rd_kafka_ConfigResource_error(topic)),
            configs: configs.collect(),
            ..Described::default()
        }
    }
}

unsafe fn row(item: &rd_kafka_topic_partition_t) -> Row {
    // SAFETY: the item is alive. Another writer's metadata need not be UTF-8.
    let (topic, metadata) =
        unsafe { (text(item.topic), items(item.metadata.cast::<u8>(), item.metadata_size)) };
    Row {
        partition: Partition::new(topic, item.partition),
        error: code(item.err),
        offset: item.offset,
        metadata: String::from_utf8_lossy(metadata).into_owned(),
        timestamp: -1,
    }
}

unsafe fn allowed<T>(
    get: unsafe extern "C" fn(*const T, *mut usize) -> *const Operation,
    of: *const T,
) -> Option<Allowed> {
    let mut count = 0;
    // SAFETY: `get` gives null, or an array of `count` that lives as long as `of`.
    let operations = unsafe { items(get(of, &mut count), count) };
    (!operations.is_empty()).then(|| Allowed {
        read: operations.contains(&Operation::RD_KAFKA_ACL_OPERATION_READ),
        delete: operations.contains(&Operation::RD_KAFKA_ACL_OPERATION_DELETE),
    })
}

unsafe fn array<'a, T, U>(
    get: unsafe extern "C" fn(*const T, *mut usize) -> *mut U,
    of: *const T,
) -> &'a [U] {
    let mut count = 0;
    // SAFETY: as in `allowed`.
    unsafe { items(get(of, &mut count), count) }
}

unsafe fn items<'a, T>(start: *const T, count: usize) -> &'a [T] {
    // SAFETY: the caller vouches for the count.
    if start.is_null() { &[] } else { unsafe { slice::from_raw_parts(start, count) } }
}

unsafe fn text(start: *const c_char) -> String {
    if start.is_null() {
        return String::new();
    }
    // SAFETY: the caller vouches for the final NUL.
    unsafe { CStr::from_ptr(start) }.to_string_lossy().into_owned()
}

unsafe fn error_code(error: *const rd_kafka_error_t) -> Option<Code> {
    // SAFETY: librdkafka reads null as no error.
    code(unsafe { rd_kafka_error_code(error) })
}

fn code(error: rd_kafka_resp_err_t) -> Option<Code> {
    Some(Code::from(error)).filter(|code| *code != Code::NoError)
}

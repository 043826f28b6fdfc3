//! Copies the reply to an admin request out of librdkafka's memory.

use std::collections::{BTreeMap, BTreeSet};

use rdkafka::bindings::rd_kafka_AclOperation_t as Operation;
use rdkafka::bindings::*;

use super::raw::{self, items, text};
use crate::kafka::code::{Code, Known, Named};
use crate::offsets::Partition;

/// The instance id of our members, and their client id unless the user sets another. Every
/// version must agree on it.
pub const MEMBER_NAME: &str = "spark-offset-sync-member";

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
    /// A group's members, without ours.
    pub members: usize,
    pub our_members: usize,
    pub client_ids: BTreeSet<String>,
    /// False for a group that does not exist, or is of another kind.
    pub is_consumer_group: bool,
    /// A topic's id, or zero.
    pub id: u128,
    /// Each partition, with its leader.
    pub leaders: BTreeMap<i32, Option<i32>>,
    /// `None` if the broker does not say.
    pub allowed: Option<Allowed>,
    pub configs: BTreeMap<String, String>,
}

#[derive(Clone, Copy, Debug)]
pub struct Allowed {
    pub read: bool,
    pub delete: bool,
}

/// # Safety
/// `event` is a live admin result.
pub unsafe fn read(event: *mut rd_kafka_event_t) -> Result<Reply, Code> {
    let mut reply = Reply::default();
    // SAFETY: each accessor is called on the type of event that it is made for.
    unsafe {
        raw::event_error(event).map_or(Ok(()), Err)?;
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
                    raw::error_code(rd_kafka_ConsumerGroupDescription_error(group))
                        .map_or(Ok(()), Err)?;
                    let all = rd_kafka_ConsumerGroupDescription_member_count(group);
                    let members =
                        (0..all).map(|n| rd_kafka_ConsumerGroupDescription_member(group, n));
                    let our_members = members.clone().filter(|&member| is_ours(member)).count();
                    let client_ids =
                        members.map(|it| text(rd_kafka_MemberDescription_client_id(it)));
                    reply.described.push(Described {
                        is_consumer_group: rd_kafka_ConsumerGroupDescription_state(group)
                            != rd_kafka_consumer_group_state_t::RD_KAFKA_CONSUMER_GROUP_STATE_DEAD,
                        members: all - our_members,
                        our_members,
                        client_ids: client_ids.collect(),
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
                        ..row(rd_kafka_ListOffsetsResultInfo_topic_partition(info))
                    });
                }
                // If the leader does not answer, librdkafka reports success with blank rows.
                let is_blank = |row: &Row| {
                    row.error.is_none() && row.offset == i64::from(RD_KAFKA_OFFSET_INVALID)
                };
                if reply.rows.iter().any(is_blank) {
                    return Err(Known(Named::OperationTimedOut));
                }
                &[]
            }
            _ => return Err(Known(Named::BadMessage)),
        };
        for &group in groups {
            raw::error_code(rd_kafka_group_result_error(group)).map_or(Ok(()), Err)?;
            reply.rows.extend(rows(rd_kafka_group_result_partitions(group)));
        }
    }
    Ok(reply)
}

/// # Safety
/// `list` is alive, or null.
pub unsafe fn rows(list: *const rd_kafka_topic_partition_list_t) -> Vec<Row> {
    // SAFETY: the list says how many items it has.
    unsafe {
        let Some(list) = list.as_ref() else { return Vec::new() };
        (0..list.cnt as usize).map(|index| row(list.elems.add(index))).collect()
    }
}

/// A broker without static membership knows no instance id.
unsafe fn is_ours(member: *const rd_kafka_MemberDescription_t) -> bool {
    // SAFETY: the description is alive, and `text` reads a missing id as empty.
    unsafe {
        text(rd_kafka_MemberDescription_group_instance_id(member)) == MEMBER_NAME
            || text(rd_kafka_MemberDescription_client_id(member)) == MEMBER_NAME
    }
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
            error: raw::error_code(rd_kafka_TopicDescription_error(topic)),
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
            error: raw::config_error(topic),
            configs: configs.collect(),
            ..Described::default()
        }
    }
}

unsafe fn row(item: *const rd_kafka_topic_partition_t) -> Row {
    // SAFETY: the item is alive. No reference to it is made, since its error may be no valid enum.
    unsafe {
        let metadata = items((*item).metadata.cast::<u8>(), (*item).metadata_size);
        Row {
            partition: Partition::new(text((*item).topic), (*item).partition),
            error: raw::error_field(&raw const (*item).err),
            offset: (*item).offset,
            // Another writer's metadata need not be UTF-8.
            metadata: String::from_utf8_lossy(metadata).into_owned(),
            timestamp: -1,
        }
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

//! The one place that sorts Kafka's error codes and puts them into words.

use super::code::Code;
use super::security::Context;
use crate::problem::{Problem, Reason};

/// The broker did not answer.
pub fn is_silence(code: Code) -> bool {
    matches!(
        code,
        Code::TIMED_OUT
            | Code::TIMED_OUT_QUEUE
            | Code::BROKER_TRANSPORT_FAILURE
            | Code::ALL_BROKERS_DOWN
            | Code::BROKER_DESTROY
            | Code::DESTROY_BROKER
            | Code::RESOLVE
            | Code::SSL
            | Code::AUTHENTICATION
    )
}

/// The broker answered that the group is elsewhere, or on its way.
pub fn is_moving(code: Code) -> bool {
    matches!(
        code,
        Code::NOT_COORDINATOR
            | Code::COORDINATOR_NOT_AVAILABLE
            | Code::COORDINATOR_LOAD_IN_PROGRESS
    )
}

/// The group no longer has the member that asked. librdkafka says FATAL once it was replaced.
pub fn is_lost_member(code: Code) -> bool {
    matches!(
        code,
        Code::UNKNOWN_MEMBER_ID
            | Code::ILLEGAL_GENERATION
            | Code::REBALANCE_IN_PROGRESS
            | Code::STALE_MEMBER_EPOCH
            | Code::FENCED_INSTANCE_ID
            | Code::FATAL
    )
}

pub fn is_about_topic(code: Code) -> bool {
    is_missing_topic(code) || code == Code::TOPIC_AUTHORIZATION_FAILED
}

/// The partition has moved or gone, which the next description of its topic will show.
pub fn is_wrong_leader(code: Code) -> bool {
    matches!(code, Code::NOT_LEADER_FOR_PARTITION | Code::LEADER_NOT_AVAILABLE)
        || is_missing_topic(code)
}

/// A name that Kafka does not allow, such as `.`, is that of no topic.
pub fn is_missing_topic(code: Code) -> bool {
    matches!(
        code,
        Code::INVALID_TOPIC
            | Code::UNKNOWN_TOPIC_OR_PARTITION
            | Code::UNKNOWN_TOPIC_ID
            | Code::UNKNOWN_PARTITION
    )
}

pub fn about_group(code: Code, group: &str, operation: &str, client: &Context) -> Problem {
    match code {
        Code::GROUP_AUTHORIZATION_FAILED => client.access().denied(operation, "group", group),
        Code::UNKNOWN_MEMBER_ID
        | Code::ILLEGAL_GENERATION
        | Code::REBALANCE_IN_PROGRESS
        | Code::STALE_MEMBER_EPOCH
        | Code::NON_EMPTY_GROUP
        | Code::GROUP_SUBSCRIBED_TO_TOPIC => live_members(group),
        Code::GROUP_ID_NOT_FOUND => Problem::new(
            Reason::GroupConflict,
            format!("group {group} is not a consumer group"),
            "Choose another name with --group",
        ),
        Code::OFFSET_METADATA_TOO_LARGE => Problem::new(
            Reason::KafkaDenied,
            format!("the broker refused the metadata of a commit to group {group}"),
            "Set the broker's offset.metadata.max.bytes to 126 or more",
        ),
        Code::INVALID_COMMIT_OFFSET_SIZE => Problem::new(
            Reason::KafkaDenied,
            format!("the broker refused a commit to group {group} as too large"),
            "Set max.message.bytes of the topic __consumer_offsets to Kafka's default or more",
        ),
        _ => other(&format!("Kafka cannot serve group {group}"), code),
    }
}

pub fn live_members(group: &str) -> Problem {
    Problem::new(
        Reason::GroupConflict,
        format!("group {group} has live members"),
        "Choose another name with --group, or stop those consumers",
    )
}

/// It passes by itself, so it counts as an outage.
pub fn taken_place(group: &str) -> Problem {
    Problem::new(
        Reason::KafkaUnavailable,
        format!("our member of group {group} lost its place as soon as it had joined"),
        "If this lasts, look for a second daemon or a consumer that uses the group",
    )
}

/// `first_partition` is the lowest that has the error: 0 if it is about the whole topic.
pub fn about_topic(code: Code, topic: &str, first_partition: i32, client: &Context) -> Problem {
    if code == Code::TOPIC_AUTHORIZATION_FAILED {
        return client.access().denied("Read", "topic", topic);
    }
    if !is_missing_topic(code) {
        return other(&format!("Kafka cannot serve topic {topic}"), code);
    }
    missing_partition(topic, first_partition)
}

pub fn missing_partition(topic: &str, first_partition: i32) -> Problem {
    let what = match first_partition {
        0 => format!("the cluster has no topic {topic}"),
        index => format!("topic {topic} has no partition {index} on this cluster"),
    };
    let next = "Check that this is the job's cluster. If the source is not Kafka, or reads another \
                cluster, leave it out with exclude_sources";
    Problem::new(Reason::TopicMissing, what, next)
}

/// For a code that means nothing special to the caller.
pub fn other(what: &str, code: Code) -> Problem {
    let (why, next) = match code {
        Code::UNSUPPORTED_FEATURE | Code::UNSUPPORTED_VERSION => (
            "the broker is too old for the request".into(),
            "Upgrade the brokers. Deleting a group's offsets takes Kafka 2.4, and all else 2.2",
        ),
        _ if code.is_known() => return unavailable(&format!("{what}: {code}")),
        _ => (
            code.to_string(),
            "Look for the cause in the broker's log. Kafka's protocol guide lists the codes",
        ),
    };
    Problem::new(Reason::KafkaUnavailable, format!("{what}: {why}"), next)
}

pub fn unavailable(what: &str) -> Problem {
    Problem::new(
        Reason::KafkaUnavailable,
        what,
        "Check that the brokers are up, and that their advertised listeners can be reached from here",
    )
}

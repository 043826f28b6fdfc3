//! The one place that sorts Kafka's error codes and puts them into words.

use super::code::Code::{self, Known};
use super::code::Named::*;
use super::security::Context;
use crate::problem::{Problem, Reason};

/// The broker did not answer.
pub fn is_silence(code: Code) -> bool {
    code.is_any(&[
        OperationTimedOut,
        TimedOutQueue,
        BrokerTransportFailure,
        AllBrokersDown,
        BrokerDestroy,
        DestroyBroker,
        Resolve,
        SSL,
        Authentication,
    ])
}

/// The broker answered that the group is elsewhere, or on its way.
pub fn is_moving(code: Code) -> bool {
    code.is_any(&[NotCoordinator, CoordinatorNotAvailable])
}

/// The group's coordinator answered, and asked to be tried again.
pub fn is_busy(code: Code) -> bool {
    code.is_any(&[
        CoordinatorLoadInProgress,
        RequestTimedOut,
        NetworkException,
        NotEnoughReplicas,
        UnstableOffsetCommit,
    ])
}

/// The group no longer has the member that asked. librdkafka says FATAL once it was replaced.
pub fn is_lost_member(code: Code) -> bool {
    code.is_any(&[
        UnknownMemberId,
        IllegalGeneration,
        RebalanceInProgress,
        StaleMemberEpoch,
        FencedInstanceId,
        Fatal,
    ])
}

pub fn is_about_topic(code: Code) -> bool {
    is_missing_topic(code) || code == Known(TopicAuthorizationFailed)
}

/// The partition has moved or gone, or has had an election. The next description of its topic
/// will show that.
pub fn is_wrong_leader(code: Code) -> bool {
    code.is_any(&[
        NotLeaderForPartition,
        LeaderNotAvailable,
        ReplicaNotAvailable,
        FencedLeaderEpoch,
        UnknownLeaderEpoch,
        OffsetNotAvailable,
    ]) || is_missing_topic(code)
}

/// A name that Kafka does not allow, such as `.`, is that of no topic.
pub fn is_missing_topic(code: Code) -> bool {
    code.is_any(&[InvalidTopic, UnknownTopicOrPartition, UnknownTopicId, UnknownPartition])
}

pub fn about_group(code: Code, group: &str, operation: &str, client: &Context) -> Problem {
    match code {
        Known(GroupAuthorizationFailed) => client.access().denied(operation, "group", group),
        Known(
            UnknownMemberId
            | IllegalGeneration
            | RebalanceInProgress
            | StaleMemberEpoch
            | NonEmptyGroup
            | GroupSubscribedToTopic,
        ) => live_members(group),
        Known(GroupIdNotFound) => Problem::new(
            Reason::GroupConflict,
            format!("group {group} is not a consumer group"),
            "Choose another name with --group",
        ),
        Known(OffsetMetadataTooLarge) => Problem::new(
            Reason::KafkaDenied,
            format!("the broker refused the metadata of a commit to group {group}"),
            "Set the broker's offset.metadata.max.bytes to 126 or more",
        ),
        Known(InvalidCommitOffsetSize) => Problem::new(
            Reason::KafkaDenied,
            format!("the broker refused a commit to group {group} as too large"),
            "Set max.message.bytes of the topic __consumer_offsets to Kafka's default or more",
        ),
        // The ACLs may hide whether the topic exists, so the advice covers both.
        Known(NotCoordinator | CoordinatorNotAvailable) => Problem::new(
            Reason::KafkaUnavailable,
            format!("no broker coordinates group {group}: {code}"),
            "Check that each partition of __consumer_offsets has a leader and enough replicas in sync. A new cluster creates that topic only once it has offsets.topic.replication.factor brokers",
        ),
        _ => other(&format!("Kafka cannot serve group {group}"), code),
    }
}

pub fn no_offsets_topic(brokers: usize) -> Problem {
    Problem::new(
        Reason::NoCoordinator,
        "the cluster has not created its topic __consumer_offsets, so it can keep no group",
        format!("Add brokers, or set their offsets.topic.replication.factor to {brokers}"),
    )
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
        format!("a member of group {group} has just lost its place"),
        "If this lasts, look for a second daemon or a consumer that uses the group",
    )
}

/// `first_partition` is the lowest that has the error: 0 if it is about the whole topic.
pub fn about_topic(code: Code, topic: &str, first_partition: i32, client: &Context) -> Problem {
    match code {
        Known(TopicAuthorizationFailed) => client.access().denied("Read", "topic", topic),
        _ if is_missing_topic(code) => missing_partition(topic, first_partition),
        _ => other(&format!("Kafka cannot serve topic {topic}"), code),
    }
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
        Known(UnsupportedFeature | UnsupportedVersion) => (
            "the broker is too old for the request".into(),
            "Upgrade the brokers. Deleting a group's offsets takes Kafka 2.4, and all else 2.2",
        ),
        Known(_) => return unavailable(&format!("{what}: {code}")),
        Code::Other(_) => (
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

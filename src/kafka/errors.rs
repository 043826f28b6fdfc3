//! The one place that sorts Kafka's error codes and puts them into words.

use rdkafka::types::RDKafkaErrorCode as Code;

use super::security::Context;
use crate::problem::{Problem, Reason};

/// The broker did not answer.
pub fn is_silence(code: Code) -> bool {
    matches!(
        code,
        Code::OperationTimedOut
            | Code::TimedOutQueue
            | Code::BrokerTransportFailure
            | Code::AllBrokersDown
            | Code::BrokerDestroy
            | Code::DestroyBroker
            | Code::Resolve
            | Code::SSL
            | Code::Authentication
    )
}

/// The broker answered that the group is elsewhere, or on its way.
pub fn is_moving(code: Code) -> bool {
    matches!(
        code,
        Code::NotCoordinator | Code::CoordinatorNotAvailable | Code::CoordinatorLoadInProgress
    )
}

pub fn is_missing_topic(code: Code) -> bool {
    matches!(code, Code::UnknownTopicOrPartition | Code::UnknownTopicId | Code::UnknownPartition)
}

pub fn about_group(code: Code, group: &str, operation: &str, client: &Context) -> Problem {
    match code {
        Code::GroupAuthorizationFailed => client.access().denied(operation, "group", group),
        Code::UnknownMemberId
        | Code::IllegalGeneration
        | Code::RebalanceInProgress
        | Code::StaleMemberEpoch
        | Code::NonEmptyGroup
        | Code::GroupSubscribedToTopic => Problem::new(
            Reason::GroupConflict,
            format!("group {group} has live members"),
            "Choose another name with --group, or stop those consumers",
        ),
        Code::GroupIdNotFound => Problem::new(
            Reason::GroupConflict,
            format!("group {group} is not a consumer group"),
            "Choose another name with --group",
        ),
        Code::OffsetMetadataTooLarge => Problem::new(
            Reason::KafkaDenied,
            format!("the broker refused the metadata of a commit to group {group}"),
            "Set the broker's offset.metadata.max.bytes to 126 or more",
        ),
        Code::InvalidCommitOffsetSize => Problem::new(
            Reason::KafkaDenied,
            format!("the broker refused a commit to group {group} as too large"),
            "Set max.message.bytes of the topic __consumer_offsets to Kafka's default or more",
        ),
        _ => unavailable(&format!("Kafka cannot serve group {group}: {code}")),
    }
}

/// `first_partition` is the lowest that has the error: 0 if it is about the whole topic.
pub fn about_topic(code: Code, topic: &str, first_partition: i32, client: &Context) -> Problem {
    if code == Code::TopicAuthorizationFailed {
        return client.access().denied("Read", "topic", topic);
    }
    if !is_missing_topic(code) {
        return unavailable(&format!("Kafka cannot serve topic {topic}: {code}"));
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

pub fn unavailable(what: &str) -> Problem {
    Problem::new(
        Reason::KafkaUnavailable,
        what,
        "Check that the brokers are up, and that their advertised listeners can be reached from here",
    )
}

//! An error code of a broker or of librdkafka. It is an integer, since brokers keep adding codes.

use std::fmt;

use rdkafka::types::{RDKafkaErrorCode as Named, RDKafkaRespErr};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Code(i32);

impl Code {
    pub const ALL_BROKERS_DOWN: Self = Self(Named::AllBrokersDown as i32);
    pub const ASSIGN_PARTITIONS: Self = Self(Named::AssignPartitions as i32);
    pub const AUTHENTICATION: Self = Self(Named::Authentication as i32);
    pub const BAD_MESSAGE: Self = Self(Named::BadMessage as i32);
    pub const BROKER_DESTROY: Self = Self(Named::BrokerDestroy as i32);
    pub const BROKER_TRANSPORT_FAILURE: Self = Self(Named::BrokerTransportFailure as i32);
    pub const COORDINATOR_LOAD_IN_PROGRESS: Self = Self(Named::CoordinatorLoadInProgress as i32);
    pub const COORDINATOR_NOT_AVAILABLE: Self = Self(Named::CoordinatorNotAvailable as i32);
    pub const DESTROY_BROKER: Self = Self(Named::DestroyBroker as i32);
    pub const FATAL: Self = Self(Named::Fatal as i32);
    pub const FENCED_INSTANCE_ID: Self = Self(Named::FencedInstanceId as i32);
    pub const GROUP_AUTHORIZATION_FAILED: Self = Self(Named::GroupAuthorizationFailed as i32);
    pub const GROUP_ID_NOT_FOUND: Self = Self(Named::GroupIdNotFound as i32);
    pub const GROUP_SUBSCRIBED_TO_TOPIC: Self = Self(Named::GroupSubscribedToTopic as i32);
    pub const ILLEGAL_GENERATION: Self = Self(Named::IllegalGeneration as i32);
    pub const INCONSISTENT_GROUP_PROTOCOL: Self = Self(Named::InconsistentGroupProtocol as i32);
    pub const INVALID_ARGUMENT: Self = Self(Named::InvalidArgument as i32);
    pub const INVALID_COMMIT_OFFSET_SIZE: Self = Self(Named::InvalidCommitOffsetSize as i32);
    pub const INVALID_SESSION_TIMEOUT: Self = Self(Named::InvalidSessionTimeout as i32);
    pub const INVALID_TOPIC: Self = Self(Named::InvalidTopic as i32);
    pub const LEADER_NOT_AVAILABLE: Self = Self(Named::LeaderNotAvailable as i32);
    pub const NON_EMPTY_GROUP: Self = Self(Named::NonEmptyGroup as i32);
    pub const NOT_COORDINATOR: Self = Self(Named::NotCoordinator as i32);
    pub const NOT_LEADER_FOR_PARTITION: Self = Self(Named::NotLeaderForPartition as i32);
    pub const OFFSET_METADATA_TOO_LARGE: Self = Self(Named::OffsetMetadataTooLarge as i32);
    pub const REBALANCE_IN_PROGRESS: Self = Self(Named::RebalanceInProgress as i32);
    pub const RESOLVE: Self = Self(Named::Resolve as i32);
    pub const SSL: Self = Self(Named::SSL as i32);
    pub const STALE_MEMBER_EPOCH: Self = Self(Named::StaleMemberEpoch as i32);
    pub const TIMED_OUT: Self = Self(Named::OperationTimedOut as i32);
    pub const TIMED_OUT_QUEUE: Self = Self(Named::TimedOutQueue as i32);
    pub const TOPIC_AUTHORIZATION_FAILED: Self = Self(Named::TopicAuthorizationFailed as i32);
    pub const UNKNOWN_MEMBER_ID: Self = Self(Named::UnknownMemberId as i32);
    pub const UNKNOWN_PARTITION: Self = Self(Named::UnknownPartition as i32);
    pub const UNKNOWN_TOPIC_ID: Self = Self(Named::UnknownTopicId as i32);
    pub const UNKNOWN_TOPIC_OR_PARTITION: Self = Self(Named::UnknownTopicOrPartition as i32);
    pub const UNSUPPORTED_FEATURE: Self = Self(Named::UnsupportedFeature as i32);
    pub const UNSUPPORTED_VERSION: Self = Self(Named::UnsupportedVersion as i32);

    /// `None` for zero, which means success.
    pub fn new(number: i32) -> Option<Self> {
        (number != 0).then_some(Self(number))
    }

    pub fn is_known(self) -> bool {
        self.named().is_some()
    }

    fn named(self) -> Option<Named> {
        // The enum's last value only marks its end, and a broker means something else by that number.
        let known = RDKafkaRespErr::try_from(self.0).ok();
        known.filter(|known| *known != RDKafkaRespErr::RD_KAFKA_RESP_ERR_END_ALL).map(Named::from)
    }
}

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.named() {
            Some(named) => named.fmt(f),
            None => write!(f, "error code {}", self.0),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_code_is_shown_by_its_name_or_else_by_its_number() {
        assert!(Code::new(16).unwrap().to_string().starts_with("NotCoordinator"));
        for number in [109, RDKafkaRespErr::RD_KAFKA_RESP_ERR_END_ALL as i32, 177, -32768] {
            assert_eq!(Code::new(number).unwrap().to_string(), format!("error code {number}"));
        }
    }
}

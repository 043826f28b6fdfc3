//! The one error that users see: what went wrong and where, then what to do next.

use std::fmt;

use derive_more::{Display, Error};
use strum::IntoStaticStr;

use crate::text::printable;

/// Why something failed. A closed set, since it is also a metric label.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Reason {
    /// A flag, a configuration key or a file that one of them names is wrong.
    Configuration,
    /// The store did not answer, or answered with an error such as a missing bucket.
    StoreUnavailable,
    /// The store refused the credentials or the access.
    StoreDenied,
    /// There is no checkpoint at the location.
    CheckpointMissing,
    /// The checkpoint is damaged, or is not one of Structured Streaming.
    CheckpointInvalid,
    /// No broker answered in time, or it asked to try again.
    KafkaUnavailable,
    /// TLS or SASL failed.
    KafkaLogin,
    /// An ACL is missing.
    KafkaDenied,
    /// The cluster has no topic for groups' offsets.
    NoCoordinator,
    /// The bootstrap servers lead to another cluster than they did.
    ClusterChanged,
    /// The cluster lacks a topic or partition that the checkpoint names.
    TopicMissing,
    /// The job's offsets lie past the log end.
    PastLogEnd,
    /// The listener reported that the job ended with an error.
    JobFailed,
    /// The group belongs to someone else.
    GroupConflict,
    /// Kafka deleted records before the job finished them.
    RecordsLost,
    /// Kafka will soon delete records that the job has not finished.
    LossNear,
    /// A topic has gained partitions that no batch names yet.
    PartitionsAdded,
    /// An open transaction keeps the job from reading on.
    OpenTransaction,
    /// The job is further behind in time than `max_lag` allows.
    MaxLagExceeded,
    /// The job retired while records waited for it.
    RetiredWithLag,
    /// Another daemon commits the same query to the same group.
    SecondDaemon,
    /// `member` is on, but the group has no member.
    NoMember,
    /// A release is finishing batches while another one holds the group.
    Challenger,
    /// The evidence does not tell which cluster the job reads.
    ClusterUnknown,
    /// The job went on from a later place than it, or its last release, had finished.
    RecordsSkipped,
    /// The log ends of some of the job's partitions are not known.
    PartitionsUnknown,
    /// The checkpoint has not been read for longer than it should take.
    ReadingOverdue,
    /// A file keeps Spark from starting on the checkpoint.
    CheckpointDamaged,
    /// The checkpoint has batches, but no `metadata` file.
    MetadataMissing,
    /// The watermark lies far in the future, so the job drops its input as late.
    WatermarkAhead,
    /// A retired job's group could not be deleted.
    LeftoverGroup,
    /// The daemon has a bug.
    Internal,
}

impl Reason {
    /// As against Kafka or the configuration.
    pub fn is_about_checkpoint(self) -> bool {
        matches!(
            self,
            Self::StoreUnavailable
                | Self::StoreDenied
                | Self::CheckpointMissing
                | Self::CheckpointInvalid
                | Self::ReadingOverdue
        )
    }

    /// Whether it usually passes without anyone doing anything.
    pub fn is_outage(self) -> bool {
        matches!(self, Self::StoreUnavailable | Self::KafkaUnavailable)
    }

    pub fn as_str(self) -> &'static str {
        self.into()
    }
}

/// Both texts are one line without control characters, and must hold no secret.
#[derive(Clone, Debug, PartialEq, Eq, Display, Error)]
#[display("{what}. {next}")]
pub struct Problem {
    pub reason: Reason,
    /// What failed, where and why; lower case, with no full stop.
    pub what: String,
    /// The next step, as a sentence with no full stop, since it often ends in a command.
    pub next: String,
}

impl Problem {
    pub fn new(reason: Reason, what: impl AsRef<str>, next: impl AsRef<str>) -> Self {
        Self { reason, what: printable(what.as_ref()), next: printable(next.as_ref()) }
    }

    pub fn configuration(what: impl AsRef<str>, next: impl AsRef<str>) -> Self {
        Self::new(Reason::Configuration, what, next)
    }

    pub fn login(what: impl AsRef<str>, next: impl AsRef<str>) -> Self {
        Self::new(Reason::KafkaLogin, what, next)
    }

    /// Puts a place, such as a file or key, in front of the description.
    pub fn within(self, place: impl fmt::Display) -> Self {
        Self { what: format!("{}: {}", printable(&place.to_string()), self.what), ..self }
    }
}

#[cfg(test)]
mod tests {
    use super::Reason::*;

    #[test]
    fn reasons_keep_the_names_that_alerts_and_dashboards_use() {
        for (reason, name) in [
            (Configuration, "configuration"),
            (StoreUnavailable, "store_unavailable"),
            (StoreDenied, "store_denied"),
            (CheckpointMissing, "checkpoint_missing"),
            (CheckpointInvalid, "checkpoint_invalid"),
            (KafkaUnavailable, "kafka_unavailable"),
            (KafkaLogin, "kafka_login"),
            (KafkaDenied, "kafka_denied"),
            (TopicMissing, "topic_missing"),
            (PastLogEnd, "past_log_end"),
            (JobFailed, "job_failed"),
            (GroupConflict, "group_conflict"),
            (RecordsLost, "records_lost"),
            (LossNear, "loss_near"),
            (PartitionsAdded, "partitions_added"),
            (OpenTransaction, "open_transaction"),
            (MaxLagExceeded, "max_lag_exceeded"),
            (RetiredWithLag, "retired_with_lag"),
            (SecondDaemon, "second_daemon"),
            (NoMember, "no_member"),
            (Challenger, "challenger"),
            (ClusterUnknown, "cluster_unknown"),
            (Internal, "internal"),
        ] {
            assert_eq!(reason.as_str(), name);
        }
    }
}

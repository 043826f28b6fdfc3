//! The one error that users see: what went wrong and where, then what to do next.

use std::fmt;

use derive_more::{Display, Error};
use strum::IntoStaticStr;

use crate::text::printable;

/// Why something failed. A closed set, since it is also a metric label. docs/runbook.md defines each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Reason {
    Configuration,
    StoreUnavailable,
    StoreDenied,
    CheckpointMissing,
    CheckpointInvalid,
    KafkaUnavailable,
    KafkaLogin,
    KafkaDenied,
    NoCoordinator,
    ClusterChanged,
    TopicMissing,
    PastLogEnd,
    JobFailed,
    GroupConflict,
    RecordsLost,
    LossNear,
    PartitionsAdded,
    OpenTransaction,
    MaxLagExceeded,
    RetiredWithLag,
    SecondDaemon,
    NoMember,
    Challenger,
    ClusterUnknown,
    RecordsSkipped,
    PartitionsUnknown,
    ReadingOverdue,
    CheckpointDamaged,
    MetadataMissing,
    WatermarkAhead,
    LeftoverGroup,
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

//! The settings that one checkpoint gets.

use super::list::{CONFIGURATION, Line, SETTINGS};
use crate::problem::Problem;
use crate::task::{Assignment, Standing, Status};

/// The first line has nothing that changes as the job runs, so `diff` can compare two configurations.
pub fn lines(assignment: &Assignment, status: &Status) -> Vec<Line> {
    let Assignment { identity, rules, .. } = assignment;
    let labels = identity.labels.iter().map(|(name, value)| format!(" {name}={value}"));
    let (group, labels) = (identity.group.as_deref().unwrap_or("-"), String::from_iter(labels));
    let names = format!("{} -> {group} on {}{labels}", identity.checkpoint, identity.cluster);
    let mut lines = vec![SETTINGS.note(format!("{names}; {}", rules.as_text))];

    let has_no_log = status.standing == Standing::NoKafkaSource;
    let idle = [
        (has_no_log && rules.max_lag.is_some(), "max_lag", "the job has no Kafka source"),
        (has_no_log && rules.schedule.is_some(), "schedule", "the job has no Kafka source"),
        (rules.schedule.is_none() && rules.timezone.is_some(), "timezone", "no schedule is set"),
        (rules.schedule.is_none() && rules.grace.is_some(), "grace", "no schedule is set"),
    ];
    lines.extend(idle.into_iter().filter(|it| it.0).map(|(_, key, why)| {
        let what = format!("{key} can do nothing here, since {why}");
        CONFIGURATION.warning(Problem::configuration(
            what,
            "Set it only for the jobs that it is meant for, in an [overrides.NAME] table",
        ))
    }));
    lines
}

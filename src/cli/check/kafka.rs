//! The steps on Kafka's side of one query: its topics, its group, and the permissions on both.

use super::connection::Connection;
use super::list::{GROUP, Line, PERMISSIONS, TOPICS};
use super::permissions::Permissions;
use crate::config::Replicas;
use crate::group::Guard;
use crate::group::Mark;
use crate::kafka::{Cluster, Group, GroupOffsets, missing_partition};
use crate::offsets::{Offsets, Partition, by_topic};
use crate::problem::{Problem, Reason};
use crate::task::{Assignment, Status};
use crate::text::count;

const NEEDS_PERMISSION: &str = "needs the permission below";

pub async fn check(connection: &Connection, assignment: &Assignment, status: &Status) -> Vec<Line> {
    if !connection.is_usable {
        return [TOPICS, GROUP, PERMISSIONS].map(|step| step.skipped("needs a connection")).into();
    }
    let cluster = &*connection.cluster;
    let mut permissions = Permissions::new(cluster.context().access());
    let mut lines = topics(cluster, status, &mut permissions).await;
    lines.push(group(connection, assignment, &mut permissions).await);
    lines.extend(permissions.lines());
    lines
}

/// Replicas join a group on a topic of their own.
pub async fn check_replicas(
    cluster: &Cluster,
    Replicas { topic, group, .. }: &Replicas,
) -> Vec<Line> {
    let mut permissions = Permissions::new(cluster.context().access());
    let mut lines = Vec::new();
    let described = cluster.describe_topics(&[topic.as_str().into()]).await;
    match described.and_then(|mut topics| {
        topics.remove(topic).unwrap_or_else(|| Err(missing_partition(topic, 0)))
    }) {
        Ok(found) => {
            permissions.read("topic", topic, found.allowed.map(|allowed| allowed.read));
            let partitions = count(found.leaders.len(), "partition");
            lines.push(TOPICS.ok(format!("{topic} has {partitions} to share")));
        }
        Err(problem) if problem.reason == Reason::KafkaDenied => permissions.denied.push(problem),
        Err(problem) if problem.reason == Reason::TopicMissing => {
            let next = format!(
                "Create it: kafka-topics.sh --bootstrap-server BROKER --create --topic {topic} --partitions 12"
            );
            lines.push(TOPICS.failed(Problem { next, ..problem }));
        }
        Err(problem) => lines.push(TOPICS.failed(problem)),
    }
    match cluster.group(group).describe().await {
        Ok(found) => permissions.read("group", group, found.allowed.map(|allowed| allowed.read)),
        Err(problem) if problem.reason == Reason::KafkaDenied => permissions.denied.push(problem),
        Err(problem) => lines.push(GROUP.failed(problem)),
    }
    lines.extend(permissions.lines());
    lines
}

async fn topics(cluster: &Cluster, status: &Status, permissions: &mut Permissions) -> Vec<Line> {
    let offsets = &status.verdict.counted;
    if offsets.is_empty() {
        permissions.unproved.push("Read on the job's topics, which are not known yet".into());
        return vec![TOPICS.skipped("needs the checkpoint's offsets")];
    }
    let wanted = by_topic(offsets);
    let names: Vec<_> = wanted.keys().map(|name| (*name).into()).collect();
    let described = match cluster.describe_topics(&names).await {
        Ok(described) => described,
        Err(problem) => return vec![TOPICS.failed(problem)],
    };
    let (mut lines, mut missing, mut present) = (Vec::new(), Vec::new(), Offsets::default());
    for (name, topic) in described {
        match topic {
            Ok(topic) => {
                permissions.read("topic", &name, topic.allowed.map(|allowed| allowed.read));
                let exists = |index: &i32| topic.leaders.iter().any(|(known, _)| known == index);
                let partitions = &wanted[name.as_str()];
                let absent = partitions.keys().find(|index| !exists(index));
                missing.extend(absent.map(|index| missing_partition(&name, *index)));
                let existing = partitions.iter().filter(|(index, _)| exists(index));
                present.extend(
                    existing
                        .map(|(index, offset)| (Partition::new(name.as_str(), *index), *offset)),
                );
            }
            Err(problem) if problem.reason == Reason::KafkaDenied => {
                permissions.denied.push(problem);
                lines.push(TOPICS.skipped(&format!("{name} {NEEDS_PERMISSION}")));
            }
            Err(problem) if problem.reason == Reason::TopicMissing => missing.push(problem),
            Err(problem) => lines.push(TOPICS.failed(problem)),
        }
    }
    // As in `run`, what is missing is skipped as long as something is left to commit.
    let report =
        |problem| if present.is_empty() { TOPICS.failed(problem) } else { TOPICS.warning(problem) };
    lines.extend(missing.into_iter().map(report));
    if !present.is_empty() {
        lines.extend(log_ends(status, &present));
    }
    lines
}

fn log_ends(status: &Status, offsets: &Offsets) -> Vec<Line> {
    if let Some(past) =
        status.verdict.problem.as_deref().filter(|it| it.reason == Reason::PastLogEnd)
    {
        return vec![TOPICS.warning(past.clone())];
    }
    let end = |partition| status.logs.as_ref()?.end(partition);
    let topics = count(by_topic(offsets).len(), "topic");
    let found = format!("found {topics} with {}", count(offsets.len(), "partition"));
    vec![match offsets.keys().find(|partition| end(partition).is_none()) {
        Some(partition) => TOPICS.warning(Problem::new(
            Reason::KafkaUnavailable,
            format!("{found}, but the leader of {partition} did not give its log end"),
            "Check that every broker is up, and that its advertised listener can be reached from here",
        )),
        None => TOPICS.ok(format!("{found}, and no offset past a log end")),
    }]
}

async fn group(
    connection: &Connection,
    assignment: &Assignment,
    permissions: &mut Permissions,
) -> Line {
    let name = assignment.group();
    let mut group = connection.cluster.group(name);
    let asked = async { Ok::<_, Problem>((group.offsets().await?, group.describe().await?)) };
    let (held, described) = match asked.await {
        Ok(answers) => answers,
        Err(problem) if problem.reason == Reason::KafkaDenied => {
            permissions.denied.push(problem);
            return GROUP.skipped(NEEDS_PERMISSION);
        }
        Err(problem) => {
            permissions.read("group", name, None);
            return GROUP.failed(problem);
        }
    };
    permissions.read("group", name, described.allowed.map(|allowed| allowed.read));
    permissions.delete(described.allowed.map(|allowed| allowed.delete));
    if described.members > 0 {
        return GROUP.failed(Problem::new(
            Reason::GroupConflict,
            format!("group {name} has {}", count(described.members, "live member")),
            "Choose another name with --group, or stop those consumers",
        ));
    }
    // Asked about a share group, a broker answers as if there were none. Only the list shows it.
    if held.is_empty() && !described.is_consumer_group && connection.has_group(name).await {
        return GROUP.failed(Problem::new(
            Reason::GroupConflict,
            format!("group {name} exists, and is not a consumer group. It may be a share group"),
            "Choose another name with --group",
        ));
    }
    ownership(name, &held, assignment.rules.take_over)
}

fn ownership(name: &str, held: &GroupOffsets, takes_over: bool) -> Line {
    match Guard::judge_at_start(name, held) {
        Err(problem) if takes_over => {
            let next =
                "They will be overwritten, so make sure that nothing resumes from them".into();
            GROUP.warning(Problem { next, ..problem })
        }
        Err(problem) => GROUP.failed(problem),
        Ok(()) if held.is_empty() => GROUP.ok("is free"),
        Ok(()) => {
            match held.values().filter_map(|commit| Mark::decode(&commit.metadata)?.batch).max() {
                Some(batch) => GROUP.ok(format!("is ours, at batch {batch}")),
                None => GROUP.ok("is ours"),
            }
        }
    }
}

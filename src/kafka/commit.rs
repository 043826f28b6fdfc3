//! The form of a commit and of its answer, with or without a member.

use rdkafka::{Offset, TopicPartitionList};

use super::api::Refused;
use super::code::Code;
use super::errors;
use super::ffi::{Reply, Row};
use super::security::Context;
use crate::offsets::{Offsets, Partition};

/// The coordinator writes a commit as one batch, of 1 MB at most by default. With the longest
/// names, a partition takes 1.5 KB of it.
const PARTITIONS_PER_COMMIT: usize = 500;

/// One list for each request.
pub fn lists(offsets: &Offsets, metadata: &str) -> Vec<TopicPartitionList> {
    let list = |offsets: &[(&Partition, &i64)]| {
        let mut list = TopicPartitionList::with_capacity(offsets.len());
        for &(partition, &offset) in offsets {
            let mut item = list.add_partition(&partition.topic, partition.index);
            item.set_offset(Offset::Offset(offset)).expect("checkpoints give no negative offset");
            item.set_metadata(metadata);
        }
        list
    };
    Vec::from_iter(offsets).chunks(PARTITIONS_PER_COMMIT).map(list).collect()
}

/// Kafka reports the group's errors on each partition, among those of the topics.
pub fn group_error(reply: Reply) -> Result<Reply, Code> {
    let mut codes = reply.rows.iter().filter_map(|row| row.error);
    codes.find(|code| !errors::is_about_topic(*code)).map_or(Ok(reply), Err)
}

pub fn refused(mut rows: Vec<Row>, client: &Context) -> Refused {
    rows.retain(|row| row.error.is_some());
    rows.sort_by(|a, b| a.partition.cmp(&b.partition));
    let topics = rows.chunk_by(|a, b| a.partition.topic == b.partition.topic);
    let problems = topics.filter_map(|rows| {
        let Row { partition, error, .. } = rows.first()?;
        Some(errors::about_topic((*error)?, &partition.topic, partition.index, client))
    });
    let problems = problems.collect();
    Refused { problems, partitions: rows.into_iter().map(|row| row.partition).collect() }
}

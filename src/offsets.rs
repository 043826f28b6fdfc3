//! Kafka offsets, as both a checkpoint and a consumer group hold them.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Partition {
    pub topic: Arc<str>,
    pub index: i32,
}

impl Partition {
    pub fn new(topic: impl Into<Arc<str>>, index: i32) -> Self {
        Self { topic: topic.into(), index }
    }
}

/// Kafka's own spelling, `orders-0`.
impl fmt::Display for Partition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.topic, self.index)
    }
}

/// For each partition, the next offset to read.
pub type Offsets = BTreeMap<Partition, i64>;

/// The shape of Spark's `startingOffsets` option once serialized: `{"topic":{"0":123}}`.
pub fn by_topic(offsets: &Offsets) -> BTreeMap<&str, BTreeMap<i32, i64>> {
    let mut topics = BTreeMap::<_, BTreeMap<_, _>>::new();
    for (partition, &offset) in offsets {
        topics.entry(&*partition.topic).or_default().insert(partition.index, offset);
    }
    topics
}

pub fn is_topic_name(name: &str) -> bool {
    (1..=249).contains(&name.len())
        && name.bytes().all(|b| b.is_ascii_alphanumeric() || b"._-".contains(&b))
}

/// Builds offsets from `(topic, partition, offset)` rows.
#[cfg(test)]
pub fn of(rows: &[(&str, i32, i64)]) -> Offsets {
    rows.iter().map(|&(topic, index, offset)| (Partition::new(topic, index), offset)).collect()
}

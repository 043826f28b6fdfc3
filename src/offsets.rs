//! Kafka offsets, as both a checkpoint and a consumer group hold them.

use std::collections::{BTreeMap, btree_map};
use std::ops::DerefMut;
use std::sync::{Arc, LazyLock};

use derive_more::{Deref, Display};

/// It is shown as Kafka spells it, `orders-0`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Display)]
#[display("{topic}-{index}")]
pub struct Partition {
    pub topic: Arc<str>,
    pub index: i32,
}

impl Partition {
    pub fn new(topic: impl Into<Arc<str>>, index: i32) -> Self {
        Self { topic: topic.into(), index }
    }
}

/// For each partition, the next offset to read. Copies share their memory until one is changed,
/// since a checkpoint, its position and its group mostly hold the same.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Deref)]
#[deref(forward)]
pub struct Offsets(Arc<Map>);

type Map = BTreeMap<Partition, i64>;

/// Every task has several that are empty.
impl Default for Offsets {
    fn default() -> Self {
        static EMPTY: LazyLock<Arc<Map>> = LazyLock::new(Arc::default);
        Self(EMPTY.clone())
    }
}

impl DerefMut for Offsets {
    fn deref_mut(&mut self) -> &mut Map {
        Arc::make_mut(&mut self.0)
    }
}

impl FromIterator<(Partition, i64)> for Offsets {
    fn from_iter<T: IntoIterator<Item = (Partition, i64)>>(rows: T) -> Self {
        Self(Arc::new(rows.into_iter().collect()))
    }
}

impl<'a> IntoIterator for &'a Offsets {
    type Item = (&'a Partition, &'a i64);
    type IntoIter = btree_map::Iter<'a, Partition, i64>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

/// The shape of Spark's `startingOffsets` option once serialized: `{"topic":{"0":123}}`.
pub fn by_topic(offsets: &Offsets) -> BTreeMap<&str, BTreeMap<i32, i64>> {
    let mut topics = BTreeMap::<_, BTreeMap<_, _>>::new();
    for (partition, &offset) in offsets {
        topics.entry(&*partition.topic).or_default().insert(partition.index, offset);
    }
    topics
}

/// Each topic once, for partitions that are in order.
pub fn topics_of<'a>(partitions: impl IntoIterator<Item = &'a Partition>) -> Vec<Arc<str>> {
    let mut topics: Vec<_> = partitions.into_iter().map(|it| it.topic.clone()).collect();
    topics.dedup();
    topics
}

pub fn is_topic_name(name: &str) -> bool {
    (1..=249).contains(&name.len()) && crate::text::is_made_of(name, "._-")
}

/// Builds offsets from `(topic, partition, offset)` rows.
#[cfg(test)]
pub fn of(rows: &[(&str, i32, i64)]) -> Offsets {
    rows.iter().map(|&(topic, index, offset)| (Partition::new(topic, index), offset)).collect()
}

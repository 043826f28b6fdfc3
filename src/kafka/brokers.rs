//! Which brokers there are, which of them answer, and in what order to try them.

use std::collections::BTreeMap;
use std::sync::Arc;

use tokio::sync::Semaphore;

/// Requests in flight to one broker. Each has a window of its own, so a dead one fills no other.
const WINDOW: usize = 32;

#[derive(Default)]
pub struct Brokers {
    by_id: BTreeMap<i32, Broker>,
    addresses: BTreeMap<i32, String>,
    /// The leader of each partition of `__consumer_offsets`, if we may see them.
    offsets_leaders: Vec<i32>,
}

struct Broker {
    window: Arc<Semaphore>,
    is_silent: bool,
}

impl Broker {
    fn new(is_silent: bool) -> Self {
        Self { window: Arc::new(Semaphore::new(WINDOW)), is_silent }
    }
}

impl Brokers {
    pub fn update(&mut self, addresses: BTreeMap<i32, String>, offsets_leaders: Vec<i32>) {
        self.offsets_leaders = offsets_leaders;
        self.by_id.retain(|id, broker| {
            let stays = addresses.contains_key(id);
            if !stays {
                broker.window.close();
            }
            stays
        });
        for &id in addresses.keys() {
            self.add(id);
        }
        self.addresses = addresses;
    }

    /// Whether the broker is new.
    pub fn add(&mut self, id: i32) -> bool {
        let is_new = !self.by_id.contains_key(&id);
        self.by_id.entry(id).or_insert_with(|| Broker::new(false));
        is_new
    }

    pub fn count(&self) -> usize {
        self.by_id.len()
    }

    pub fn address(&self, id: i32) -> Option<&str> {
        self.addresses.get(&id).map(String::as_str)
    }

    /// Whether it is known, and did not fail to answer its last request.
    pub fn is_answering(&self, id: i32) -> bool {
        self.by_id.get(&id).is_some_and(|broker| !broker.is_silent)
    }

    pub fn window(&self, id: i32) -> Option<Arc<Semaphore>> {
        self.by_id.get(&id).map(|broker| broker.window.clone())
    }

    pub fn answered(&mut self, id: i32) {
        if let Some(broker) = self.by_id.get_mut(&id) {
            broker.is_silent = false;
        }
    }

    /// Also sends away all that queue for the broker, so that they look for its successor.
    pub fn fell_silent(&mut self, id: i32) {
        if let Some(broker) = self.by_id.get_mut(&id) {
            std::mem::replace(broker, Broker::new(true)).window.close();
        }
    }

    /// All brokers: the likely ones first, and the silent ones last.
    pub fn in_order(&self, likely: &[Option<i32>]) -> Vec<i32> {
        let mut ids: Vec<_> = self.by_id.keys().copied().collect();
        fastrand::shuffle(&mut ids);
        let rank =
            |id| likely.iter().position(|likely| *likely == Some(id)).unwrap_or(likely.len());
        ids.sort_by_key(|&id| (self.by_id[&id].is_silent, rank(id)));
        ids
    }

    /// Where Apache Kafka puts a group. Only a hint, since other brokers may differ.
    pub fn usual_coordinator(&self, group: &str) -> Option<i32> {
        Some(self.offsets_leaders[partition_for(group, self.offsets_leaders.len())?])
    }
}

/// Kafka's own way to spread groups over partitions. Replicas of every version must agree on it.
pub fn partition_for(group: &str, partitions: usize) -> Option<usize> {
    let java_hash = group
        .encode_utf16()
        .fold(0i32, |hash, unit| hash.wrapping_mul(31).wrapping_add(unit.into()));
    (java_hash.checked_abs().unwrap_or(0) as usize).checked_rem(partitions)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn listed(ids: &[i32]) -> BTreeMap<i32, String> {
        ids.iter().map(|&id| (id, format!("broker-{id}:9092"))).collect()
    }

    fn three() -> Brokers {
        let mut brokers = Brokers::default();
        brokers.update(listed(&[1, 2, 3]), (0..50).collect());
        brokers
    }

    #[test]
    fn the_hint_follows_javas_hash_code() {
        // "hello".hashCode() is 99162322, and that of "polygenelubricants" is Integer.MIN_VALUE.
        assert_eq!(three().usual_coordinator("hello"), Some(22));
        assert_eq!(three().usual_coordinator("polygenelubricants"), Some(0));
        assert_eq!(Brokers::default().usual_coordinator("hello"), None);
    }

    #[test]
    fn a_silent_broker_is_tried_last_until_it_answers() {
        let mut brokers = three();
        assert_eq!(brokers.in_order(&[Some(3), Some(1)]), [3, 1, 2]);
        brokers.fell_silent(3);
        assert_eq!(brokers.in_order(&[Some(3), Some(1)]), [1, 2, 3]);
        brokers.answered(3);
        assert_eq!(brokers.in_order(&[Some(3), Some(1)]), [3, 1, 2]);
    }

    #[test]
    fn the_queue_of_a_silent_or_departed_broker_is_sent_away() {
        let mut brokers = three();
        let windows = [1, 2, 3].map(|id| brokers.window(id).unwrap());
        brokers.fell_silent(1);
        brokers.update(listed(&[1, 3]), Vec::new());
        assert_eq!(windows.map(|window| window.is_closed()), [true, true, false]);
    }
}

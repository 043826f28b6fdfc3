//! Which brokers there are, which of them answer, and in what order to try them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Semaphore;

/// Requests in flight on one connection. A broker serves them one at a time, so with more, the last
/// would time out on a broker that is only slow. Each broker has its own, so a dead one fills no other.
const WINDOW: usize = 8;
/// A broker is slow after this many answers in a row that each took this long. A pause for its
/// garbage collection delays fewer.
const SLOW_ANSWERS: usize = 3 * WINDOW;
const SLOW: Duration = Duration::from_millis(20);

#[derive(Default)]
pub struct Brokers {
    by_id: BTreeMap<i32, Broker>,
    addresses: BTreeMap<i32, String>,
    /// Beyond the first. Each client has one connection to each broker.
    more_clients: usize,
    /// The leader of each partition of `__consumer_offsets`, if we may see them.
    offsets_leaders: Vec<i32>,
    pub lack_offsets_topic: bool,
}

struct Broker {
    window: Arc<Semaphore>,
    /// One for each client. A request holds a clone while it is in flight.
    loads: Vec<Arc<()>>,
    is_silent: bool,
    slow_answers: usize,
}

impl Broker {
    fn new(clients: usize, is_silent: bool) -> Self {
        let window = Arc::new(Semaphore::new(clients * WINDOW));
        let loads = (0..clients).map(|_| Arc::default()).collect();
        Self { window, loads, is_silent, slow_answers: 0 }
    }
}

impl Brokers {
    pub fn update(&mut self, addresses: BTreeMap<i32, String>, offsets_leaders: Vec<i32>) {
        self.offsets_leaders = offsets_leaders;
        for (_, departed) in self.by_id.extract_if(.., |id, _| !addresses.contains_key(id)) {
            departed.window.close();
        }
        for &id in addresses.keys() {
            self.add(id);
        }
        self.addresses = addresses;
    }

    pub fn add_client(&mut self) {
        self.more_clients += 1;
        for broker in self.by_id.values_mut() {
            broker.window.add_permits(WINDOW);
            broker.loads.push(Arc::default());
        }
    }

    pub fn keep_clients(&mut self, count: usize) {
        self.more_clients = count - 1;
        self.by_id.values_mut().for_each(|broker| *broker = Broker::new(count, broker.is_silent));
    }

    /// Whether the broker is new.
    pub fn add(&mut self, id: i32) -> bool {
        let is_new = !self.by_id.contains_key(&id);
        self.by_id.entry(id).or_insert_with(|| Broker::new(1 + self.more_clients, false));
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

    /// The client with the fewest requests in flight to the broker, and what counts one more.
    pub fn idlest_client(&self, id: i32) -> Option<(usize, Arc<()>)> {
        let loads = self.by_id.get(&id)?.loads.iter().enumerate();
        loads.min_by_key(|(_, load)| Arc::strong_count(load)).map(|(n, load)| (n, load.clone()))
    }

    /// Whether a further request would have to queue behind slow ones.
    pub fn is_crowded(&self, id: i32) -> bool {
        let is_full = |broker: &Broker| broker.window.available_permits() == 0;
        self.by_id.get(&id).is_some_and(|it| it.slow_answers >= SLOW_ANSWERS && is_full(it))
    }

    pub fn answered(&mut self, id: i32, after: Duration) {
        if let Some(broker) = self.by_id.get_mut(&id) {
            broker.is_silent = false;
            broker.slow_answers = if after < SLOW { 0 } else { broker.slow_answers + 1 };
        }
    }

    /// Also sends away all that queue for the broker, so that they look for its successor.
    pub fn fell_silent(&mut self, id: i32) {
        if let Some(broker) = self.by_id.get_mut(&id) {
            std::mem::replace(broker, Broker::new(1 + self.more_clients, true)).window.close();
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
        brokers.answered(3, SLOW);
        assert_eq!(brokers.in_order(&[Some(3), Some(1)]), [3, 1, 2]);
    }

    #[test]
    fn a_broker_is_crowded_while_it_is_slow_and_every_connection_is_full() {
        let mut brokers = three();
        let _in_flight = brokers.window(1).unwrap().try_acquire_many_owned(WINDOW as u32).unwrap();
        (0..WINDOW).for_each(|_| brokers.answered(1, Duration::from_secs(1)));
        assert!(!brokers.is_crowded(1), "one pause");
        (0..SLOW_ANSWERS)
            .for_each(|_| [1, 2].into_iter().for_each(|id| brokers.answered(id, SLOW)));
        assert_eq!([1, 2, 3].map(|id| brokers.is_crowded(id)), [true, false, false]);
        brokers.add_client();
        assert!(!brokers.is_crowded(1));
    }

    #[test]
    fn requests_go_to_the_client_with_the_fewest_in_flight() {
        let mut brokers = three();
        let first = brokers.idlest_client(1).unwrap();
        brokers.add_client();
        let next = [1, 1, 1, 2].map(|id| brokers.idlest_client(id).unwrap());
        assert_eq!((first.0, next.each_ref().map(|it| it.0)), (0, [1, 0, 1, 0]));
        brokers.keep_clients(1);
        assert_eq!([1, 1].map(|id| brokers.idlest_client(id).unwrap()).map(|it| it.0), [0, 0]);
        assert_eq!(brokers.window(1).unwrap().available_permits(), WINDOW);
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

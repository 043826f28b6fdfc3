//! Checkpoints that get a batch twice a second, half of them local and half on S3.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};
use std::time::{Duration, SystemTime};

use object_store::ObjectStore;
use object_store::ObjectStoreExt;
use object_store::local::LocalFileSystem;
use parking_lot::Mutex;

use crate::support::checkpoint::{COMMIT_FILE, metadata_file, offsets_file};
use crate::support::kafka::{Group, Kafka};
use crate::support::{Offsets, minio, offsets, stack, unique};

/// Names that differ by one in their last digit fall into the six partitions of the offsets
/// topic in turn, so each broker coordinates groups of both kinds.
const EACH_KIND: usize = 6;
/// As Spark's `minBatchesToRetain`.
const RETAINED: u64 = 100;
const BATCH: Duration = Duration::from_millis(500);

pub struct Jobs {
    pub topic: String,
    /// Of the bucket and of the local folder.
    pub name: String,
    pub login: String,
    pub local: Vec<Group>,
    pub on_s3: Vec<Group>,
    /// When each batch's first commit file was about to be written.
    begun: Arc<Mutex<BTreeMap<u64, SystemTime>>>,
    must_stop: Arc<AtomicBool>,
    writer: Option<JoinHandle<()>>,
}

impl Jobs {
    pub fn start(kafka: &Kafka) -> Self {
        let (topic, name) = (kafka.new_topic(2), unique("jobs"));
        kafka.produce(&topic, &[20_000; 2]);
        let (login, folder) = (minio::new_bucket(&name), stack::dir().join(&name));
        std::fs::create_dir(&folder).unwrap();
        let groups =
            |kind| (0..EACH_KIND).map(|job| kafka.group(&format!("{name}-{kind}-{job}"))).collect();
        let stores: [Box<dyn ObjectStore>; 2] = [
            Box::new(LocalFileSystem::new_with_prefix(folder).unwrap()),
            Box::new(minio::writer(&name)),
        ];
        let (begun, must_stop) = (Arc::default(), Arc::default());
        let work = write(stores, topic.clone(), Arc::clone(&begun), Arc::clone(&must_stop));
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let writer = Some(thread::spawn(move || runtime.block_on(work)));
        let (local, on_s3) = (groups("local"), groups("s3"));
        Self { topic, name, login, local, on_s3, begun, must_stop, writer }
    }

    pub fn groups(&self) -> impl Iterator<Item = &Group> {
        self.local.iter().chain(&self.on_s3)
    }

    /// The newest batch that has finished, or is just doing so.
    pub fn newest(&self) -> u64 {
        self.begun.lock().keys().last().copied().unwrap_or(0)
    }

    /// No job had finished the batch before this.
    pub fn finished_after(&self, batch: u64) -> Option<SystemTime> {
        self.begun.lock().get(&batch).copied()
    }

    pub fn batch_in(&self, group: &Group) -> Option<u64> {
        let held = group.offsets(&end_of(&self.topic, 0));
        held.into_values().next().map(|offset| batch_of(0, offset).unwrap())
    }

    /// Leaves each job with a planned batch that never finishes.
    pub fn stop(&mut self) {
        self.must_stop.store(true, Ordering::Relaxed);
        self.writer.take().into_iter().for_each(|writer| writer.join().unwrap());
    }
}

impl Drop for Jobs {
    fn drop(&mut self) {
        self.must_stop.store(true, Ordering::Relaxed);
    }
}

fn end_of(topic: &str, batch: u64) -> Offsets {
    offsets(topic, &[0, 1].map(|partition| batch as i64 * 3 + 1 + partition))
}

/// `None` for an offset at which no batch ends.
pub fn batch_of(partition: i64, offset: i64) -> Option<u64> {
    let tripled = u64::try_from(offset - 1 - partition).ok()?;
    tripled.is_multiple_of(3).then_some(tripled / 3)
}

async fn write(
    stores: [Box<dyn ObjectStore>; 2],
    topic: String,
    begun: Arc<Mutex<BTreeMap<u64, SystemTime>>>,
    must_stop: Arc<AtomicBool>,
) {
    let everywhere = |file: String| {
        let stores = stores.iter();
        stores.flat_map(move |store| {
            let file = file.clone();
            (0..EACH_KIND).map(move |job| (store, format!("{job}/{file}").into()))
        })
    };
    for (store, path) in everywhere("metadata".into()) {
        store.put(&path, metadata_file().into()).await.unwrap();
    }
    let mut ticks = tokio::time::interval(BATCH);
    ticks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    for batch in 0u64.. {
        for (store, path) in everywhere(format!("offsets/{batch}")) {
            store.put(&path, offsets_file(&[&end_of(&topic, batch)]).into()).await.unwrap();
        }
        ticks.tick().await;
        if must_stop.load(Ordering::Relaxed) {
            return;
        }
        begun.lock().insert(batch, SystemTime::now());
        for (store, path) in everywhere(format!("commits/{batch}")) {
            store.put(&path, COMMIT_FILE.into()).await.unwrap();
        }
        let Some(old) = batch.checked_sub(RETAINED) else { continue };
        for log in ["offsets", "commits"] {
            for (store, path) in everywhere(format!("{log}/{old}")) {
                store.delete(&path).await.unwrap();
            }
        }
    }
}

//! Wakes a task early when Spark finishes a batch on a local disk. Only a hint: any failure here
//! leaves the task with its timer.

use std::collections::HashMap;
use std::io::{self, ErrorKind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::time::{Duration, SystemTime};

use futures::StreamExt;
use inotify::{EventMask, EventStream, Inotify, WatchDescriptor, WatchMask, Watches};
use parking_lot::Mutex;
use smallvec::SmallVec;
use tokio::sync::Notify;

use super::Location;
use crate::panics::spawn_vital;

/// A file system's times may be this coarse.
const CLOCK_STEP: Duration = Duration::from_secs(1);

/// Each request brings a subscriber's watch up to date.
#[derive(Clone)]
pub struct Watcher(mpsc::Sender<Arc<Subscriber>>);

/// Ends when it is dropped.
pub struct Watch(Watcher, Arc<Subscriber>);

struct Subscriber {
    checkpoint: Location,
    since: SystemTime,
    wake: Notify,
    /// The kernel gives a folder the same descriptor each time, and its successor another.
    descriptor: Mutex<Option<WatchDescriptor>>,
    /// Keeps the queue short while the worker is held up by a hung mount.
    is_queued: AtomicBool,
    has_ended: AtomicBool,
}

/// The subscribers of each descriptor. Never locked across a call to the file system.
type Folders = Arc<Mutex<HashMap<i32, SmallVec<[Arc<Subscriber>; 1]>>>>;

impl Default for Watcher {
    fn default() -> Self {
        let (requests, queue) = mpsc::channel::<Arc<Subscriber>>();
        let start = || {
            let (events, folders) =
                (Inotify::init()?.into_event_stream([0; 4096])?, Folders::default());
            let (mut watches, dispatching) =
                (events.watches(), spawn_vital(dispatch(events, folders.clone())));
            // Only this thread touches the file system, so events keep coming while it waits for a hung mount.
            std::thread::Builder::new().name("watcher".into()).spawn(move || {
                let mut failures =
                    queue.iter().filter_map(|it| update(&mut watches, &folders, &it).err());
                failures.next().into_iter().for_each(warn_polling_only);
                failures.for_each(drop);
                drop(dispatching);
            })
        };
        start().err().into_iter().for_each(warn_polling_only);
        Self(requests)
    }
}

impl Watcher {
    /// `None` for a remote location.
    pub fn watch(&self, checkpoint: &Location) -> Option<Watch> {
        let subscriber = Subscriber {
            checkpoint: checkpoint.is_local().then(|| checkpoint.clone())?,
            since: SystemTime::now(),
            wake: Notify::new(),
            descriptor: Mutex::default(),
            is_queued: AtomicBool::new(false),
            has_ended: AtomicBool::new(false),
        };
        Some(Watch(self.clone(), Arc::new(subscriber))).inspect(Watch::renew)
    }
}

impl Watch {
    /// Picks up a folder that is new or was replaced. Never blocks.
    pub fn renew(&self) {
        let Self(Watcher(requests), subscriber) = self;
        if !subscriber.is_queued.swap(true, Ordering::SeqCst) {
            let _ = requests.send(subscriber.clone());
        }
    }

    /// Ends when a batch's file has come, or the folder has gone.
    pub fn changed(&self) -> impl Future<Output = ()> {
        self.1.wake.notified()
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.1.has_ended.store(true, Ordering::SeqCst);
        self.renew();
    }
}

fn update(
    watches: &mut Watches,
    folders: &Folders,
    subscriber: &Arc<Subscriber>,
) -> io::Result<()> {
    subscriber.is_queued.store(false, Ordering::SeqCst);
    let kinds = WatchMask::CREATE | WatchMask::MOVED_TO | WatchMask::MOVE_SELF | WatchMask::ONLYDIR;
    let commits = subscriber.checkpoint.local_path().expect("a watch is local").join("commits");
    let added = match subscriber.has_ended.load(Ordering::SeqCst) {
        true => Err(ErrorKind::NotFound.into()),
        false => watches.add(&commits, kinds),
    };
    let found = added.as_ref().ok().cloned();
    let before = std::mem::replace(&mut *subscriber.descriptor.lock(), found.clone());
    if found != before {
        if let Some(found) = &found {
            let id = found.get_watch_descriptor_id();
            folders.lock().entry(id).or_default().push(subscriber.clone());
        }
        // A file may have come between the task's first look and now.
        let changed = || std::fs::metadata(&commits).and_then(|folder| folder.modified());
        if before.is_some()
            || found.is_some() && changed().is_ok_and(|at| at + CLOCK_STEP > subscriber.since)
        {
            subscriber.wake.notify_one();
        }
        if let Some(before) = before.filter(|it| unsubscribe(folders, it, subscriber)) {
            // Fails if the kernel ended the watch with its folder.
            let _ = watches.remove(before);
        }
    }
    // The kernel says that the storage is full when it is out of watches. The task reports the rest.
    added.err().filter(|error| error.kind() == ErrorKind::StorageFull).map_or(Ok(()), Err)
}

/// Returns whether it was the folder's last subscriber.
fn unsubscribe(
    folders: &Folders,
    descriptor: &WatchDescriptor,
    subscriber: &Arc<Subscriber>,
) -> bool {
    let (mut folders, id) = (folders.lock(), descriptor.get_watch_descriptor_id());
    let others = folders.entry(id).or_default();
    others.retain(|other| !Arc::ptr_eq(other, subscriber));
    others.is_empty() && folders.remove(&id).is_some()
}

async fn dispatch(mut events: EventStream<[u8; 4096]>, folders: Folders) {
    while let Some(Ok(event)) = events.next().await {
        let (folders, wake) = (folders.lock(), |it: &Arc<Subscriber>| it.wake.notify_one());
        if event.mask.contains(EventMask::Q_OVERFLOW) {
            folders.values().flatten().for_each(wake);
        // An event without a name is about the folder itself.
        } else if event.name.is_none_or(|name| name.to_string_lossy().parse::<u64>().is_ok()) {
            folders.get(&event.wd.get_watch_descriptor_id()).into_iter().flatten().for_each(wake);
        }
    }
}

fn warn_polling_only(error: io::Error) {
    tracing::warn!(
        %error,
        "cannot watch a local checkpoint, so its batches are seen only at each poll. If a limit \
         was reached, raise fs.inotify.max_user_watches or max_user_instances"
    );
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::path::Path;

    use futures::FutureExt;

    use super::*;
    use crate::store::testing::{at, folder};

    async fn woken(watch: &Watch) {
        tokio::time::timeout(Duration::from_secs(120), watch.changed()).await.expect("a wake-up");
    }

    /// Returns once every earlier request and event has been served, since they are served in order.
    async fn settle(watcher: &Watcher) {
        let dir = tempfile::tempdir().unwrap();
        fs::create_dir(dir.path().join("commits")).unwrap();
        let own = watcher.watch(&folder(&dir)).unwrap();
        woken(&own).await;
        publish(dir.path(), "0");
        woken(&own).await;
    }

    async fn was_woken(watcher: &Watcher, watch: &Watch) -> bool {
        settle(watcher).await;
        watch.changed().now_or_never().is_some()
    }

    fn publish(checkpoint: &Path, name: &str) {
        fs::write(checkpoint.join("commits/.tmp"), "v1").unwrap();
        fs::rename(checkpoint.join("commits/.tmp"), checkpoint.join("commits").join(name)).unwrap();
    }

    #[tokio::test]
    async fn a_log_is_watched_when_it_is_new_recreated_or_swapped() {
        let dir = tempfile::tempdir().unwrap();
        let (job, watcher) = (dir.path().join("job"), Watcher::default());
        let watch = watcher.watch(&folder(&job)).unwrap();
        let removals: [&dyn Fn(); 3] = [&|| {}, &|| fs::remove_dir_all(&job).unwrap(), &|| {
            fs::rename(&job, dir.path().join("old")).unwrap()
        }];
        for remove in removals {
            settle(&watcher).await;
            remove();
            fs::create_dir_all(job.join("commits")).unwrap();
            watch.renew();
            assert!(was_woken(&watcher, &watch).await);
            publish(&job, "1");
            woken(&watch).await;
        }
    }

    #[tokio::test]
    async fn dropping_one_watch_leaves_another_and_other_files_wake_nobody() {
        let (dir, watcher) = (tempfile::tempdir().unwrap(), Watcher::default());
        fs::create_dir(dir.path().join("commits")).unwrap();
        let [kept, dropped] = [(); 2].map(|()| watcher.watch(&folder(&dir)).unwrap());
        was_woken(&watcher, &kept).await;
        drop(dropped);

        publish(dir.path(), ".1.crc");
        assert!(!was_woken(&watcher, &kept).await);
        publish(dir.path(), "1");
        woken(&kept).await;
    }

    #[tokio::test]
    async fn a_log_at_rest_wakes_nobody_until_it_is_removed() {
        let (dir, watcher) = (tempfile::tempdir().unwrap(), Watcher::default());
        let commits = dir.path().join("commits");
        fs::create_dir(&commits).unwrap();
        fs::File::open(&commits).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
        let watch = watcher.watch(&folder(&dir)).unwrap();
        assert!(!was_woken(&watcher, &watch).await);

        fs::remove_dir(commits).unwrap();
        woken(&watch).await;
    }

    #[tokio::test]
    async fn a_remote_location_is_not_watched() {
        assert!(Watcher::default().watch(&at("s3://lake/job")).is_none());
    }
}

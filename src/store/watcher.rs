//! Wakes a task early when Spark finishes a batch on a local disk. Only a hint: any failure here
//! leaves the task with its timer.

use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Once, mpsc};
use std::time::{Duration, SystemTime};

use notify::event::{ModifyKind, RenameMode};
use notify::{
    Config, Event, EventKind, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher as _,
};
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::Location;

/// A file system's times may be this coarse.
const CLOCK_STEP: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct Watcher {
    folders: Arc<Folders>,
    /// Each brings the watch on a subscriber's folder up to date.
    requests: mpsc::Sender<Arc<Subscriber>>,
}

/// Ends when it is dropped.
pub struct Watch(Option<(Watcher, Arc<Subscriber>)>);

struct Subscriber {
    commits: Arc<Path>,
    since: SystemTime,
    wake: Arc<Notify>,
    /// Keeps the queue short while the worker is held up by a hung mount.
    is_queued: AtomicBool,
}

/// Never locked across a call to the file system.
type Folders = Mutex<HashMap<Arc<Path>, Folder>>;

#[derive(Default)]
struct Folder {
    subscribers: Vec<Arc<Subscriber>>,
    watched: Option<Identity>,
    /// `notify` may still know the path, even if the folder has gone.
    was_watched: bool,
}

/// Device, inode and birth time: tells a folder from another that took its place.
type Identity = (u64, u64, Option<SystemTime>);

impl Default for Watcher {
    fn default() -> Self {
        let folders = Arc::<Folders>::default();
        let (requests, queue) = mpsc::channel();
        let shared = Arc::clone(&folders);
        let thread = std::thread::Builder::new().name("watcher".into());
        if let Err(error) = thread.spawn(move || serve(&shared, &queue)) {
            warn_polling_only(&error);
        }
        Self { folders, requests }
    }
}

impl Watcher {
    /// Does nothing for a remote location.
    pub fn watch(&self, checkpoint: &Location, wake: Arc<Notify>) -> Watch {
        let watch = Watch(checkpoint.local_path().map(|path| {
            let subscriber = Arc::new(Subscriber {
                commits: path.join("commits").into(),
                since: SystemTime::now(),
                wake,
                is_queued: AtomicBool::new(false),
            });
            let mut folders = self.folders.lock();
            let folder = folders.entry(Arc::clone(&subscriber.commits)).or_default();
            folder.subscribers.reserve_exact(1);
            folder.subscribers.push(Arc::clone(&subscriber));
            (self.clone(), subscriber)
        }));
        watch.renew();
        watch
    }
}

impl Watch {
    /// Picks up a folder that is new or was replaced. Never blocks.
    pub fn renew(&self) {
        if let Some((watcher, subscriber)) = &self.0
            && !subscriber.is_queued.swap(true, Ordering::SeqCst)
        {
            let _ = watcher.requests.send(Arc::clone(subscriber));
        }
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        let Some((watcher, subscriber)) = &self.0 else { return };
        if let Some(folder) = watcher.folders.lock().get_mut(&subscriber.commits) {
            folder.subscribers.retain(|other| !Arc::ptr_eq(other, subscriber));
        }
        self.renew();
    }
}

impl Folder {
    fn wake(&self) {
        self.subscribers.iter().for_each(|subscriber| subscriber.wake.notify_one());
    }
}

/// The only thread that touches the file system. Events arrive on another, so they keep coming
/// while this one waits for a hung mount.
fn serve(folders: &Arc<Folders>, queue: &mpsc::Receiver<Arc<Subscriber>>) {
    let (mut worker, warning) = (Worker { folders, inotify: None }, Once::new());
    for subscriber in queue {
        subscriber.is_queued.store(false, Ordering::SeqCst);
        if let Err(error) = worker.update(&subscriber.commits)
            && !matches!(error.kind, notify::ErrorKind::PathNotFound)
        {
            warning.call_once(|| warn_polling_only(&error));
        }
    }
}

struct Worker<'a> {
    folders: &'a Arc<Folders>,
    /// Made on first use, since a user may have only a few.
    inotify: Option<RecommendedWatcher>,
}

impl Worker<'_> {
    fn update(&mut self, path: &Path) -> notify::Result<()> {
        let (is_wanted, watched, was_watched) = {
            let mut folders = self.folders.lock();
            let Some(folder) = folders.get(path) else { return Ok(()) };
            let state = (!folder.subscribers.is_empty(), folder.watched, folder.was_watched);
            if !state.0 {
                folders.remove(path);
            }
            state
        };
        let found = if is_wanted { identity(path) } else { None };
        if found.is_some() && found == watched {
            return Ok(());
        }
        if was_watched && let Some(inotify) = &mut self.inotify {
            // Fails if the kernel ended the watch with its folder.
            let _ = inotify.unwatch(path);
        }
        let mut changed = None;
        if found.is_some() {
            self.inotify()?.watch(path, RecursiveMode::NonRecursive)?;
            changed = std::fs::metadata(path).and_then(|folder| folder.modified()).ok();
        }
        if let Some(folder) = self.folders.lock().get_mut(path) {
            (folder.watched, folder.was_watched) = (found, found.is_some());
            for subscriber in &folder.subscribers {
                // A file may have come between the task's first look and now.
                let is_newer =
                    changed.is_some_and(|changed| changed + CLOCK_STEP > subscriber.since);
                if was_watched || is_newer {
                    subscriber.wake.notify_one();
                }
            }
        }
        Ok(())
    }

    fn inotify(&mut self) -> notify::Result<&mut RecommendedWatcher> {
        let inotify = match self.inotify.take() {
            Some(inotify) => inotify,
            None => {
                // The default includes opens, so the task's own reads would wake it.
                let kinds =
                    EventKindMask::CREATE | EventKindMask::REMOVE | EventKindMask::MODIFY_NAME;
                let folders = Arc::clone(self.folders);
                let handler = move |event: notify::Result<Event>| {
                    event.iter().for_each(|event| dispatch(&folders, event));
                };
                RecommendedWatcher::new(handler, Config::default().with_event_kinds(kinds))?
            }
        };
        Ok(self.inotify.insert(inotify))
    }
}

fn identity(folder: &Path) -> Option<Identity> {
    let metadata = std::fs::metadata(folder).ok().filter(|metadata| metadata.is_dir())?;
    Some((metadata.dev(), metadata.ino(), metadata.created().ok()))
}

fn dispatch(folders: &Folders, event: &Event) {
    let mut folders = folders.lock();
    if event.need_rescan() {
        folders.values().for_each(Folder::wake);
    }
    let is_arrival = matches!(
        event.kind,
        EventKind::Create(_)
            | EventKind::Modify(ModifyKind::Name(RenameMode::To | RenameMode::Any))
    );
    for path in &event.paths {
        if let Some(folder) = folders.get_mut(path.as_path()) {
            // The folder itself went. Its successor may get the same inode.
            folder.watched = None;
            folder.wake();
        } else if is_arrival
            && path.file_name().and_then(|name| name.to_str()?.parse::<u64>().ok()).is_some()
            && let Some(folder) = path.parent().and_then(|parent| folders.get(parent))
        {
            folder.wake();
        }
    }
}

fn warn_polling_only(error: &dyn std::error::Error) {
    tracing::warn!(
        error = crate::text::printable(&error.to_string()),
        "cannot watch a local checkpoint, so its batches are seen only at each poll. If a limit \
         was reached, raise fs.inotify.max_user_watches or max_user_instances"
    );
}

#[cfg(test)]
mod tests {
    use std::fs;

    use futures::FutureExt;

    use super::*;
    use crate::store::testing::{at, folder};

    async fn woken(wake: &Notify) {
        tokio::time::timeout(Duration::from_secs(120), wake.notified()).await.expect("a wake-up");
    }

    /// Returns once the worker has served every earlier request, since it serves them in order.
    async fn settle(watcher: &Watcher, wake: &Notify) {
        let (dir, own) = (tempfile::tempdir().unwrap(), Arc::new(Notify::new()));
        fs::create_dir(dir.path().join("commits")).unwrap();
        let _watch = watcher.watch(&folder(&dir), Arc::clone(&own));
        woken(&own).await;
        publish(dir.path(), "0");
        woken(&own).await;
        wake.notified().now_or_never();
    }

    fn publish(checkpoint: &Path, name: &str) {
        fs::write(checkpoint.join("commits/.tmp"), "v1").unwrap();
        fs::rename(checkpoint.join("commits/.tmp"), checkpoint.join("commits").join(name)).unwrap();
    }

    #[tokio::test]
    async fn a_log_is_watched_when_it_is_new_recreated_or_swapped() {
        let dir = tempfile::tempdir().unwrap();
        let job = dir.path().join("job");
        let (watcher, wake) = (Watcher::default(), Arc::new(Notify::new()));
        let watch = watcher.watch(&folder(&job), Arc::clone(&wake));
        let removals: [&dyn Fn(); 3] = [&|| {}, &|| fs::remove_dir_all(&job).unwrap(), &|| {
            fs::rename(&job, dir.path().join("old")).unwrap()
        }];
        for remove in removals {
            remove();
            fs::create_dir_all(job.join("commits")).unwrap();
            settle(&watcher, &wake).await;
            watch.renew();
            settle(&watcher, &wake).await;
            publish(&job, "1");
            woken(&wake).await;
        }
    }

    #[tokio::test]
    async fn dropping_one_watch_leaves_another_and_other_files_wake_nobody() {
        let dir = tempfile::tempdir().unwrap();
        fs::create_dir(dir.path().join("commits")).unwrap();
        let (watcher, kept, dropped) =
            (Watcher::default(), Arc::new(Notify::new()), Arc::new(Notify::new()));
        let _watch = watcher.watch(&folder(&dir), Arc::clone(&kept));
        drop(watcher.watch(&folder(&dir), Arc::clone(&dropped)));
        settle(&watcher, &kept).await;
        dropped.notified().now_or_never();

        publish(dir.path(), ".1.crc");
        settle(&watcher, &Notify::new()).await;
        assert!(kept.notified().now_or_never().is_none());
        publish(dir.path(), "1");
        woken(&kept).await;
        assert!(dropped.notified().now_or_never().is_none());
    }

    #[tokio::test]
    async fn a_log_at_rest_wakes_nobody_until_it_is_removed() {
        let dir = tempfile::tempdir().unwrap();
        let commits = dir.path().join("commits");
        fs::create_dir(&commits).unwrap();
        fs::File::open(&commits).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
        let (watcher, wake) = (Watcher::default(), Arc::new(Notify::new()));
        let _watch = watcher.watch(&folder(&dir), Arc::clone(&wake));
        settle(&watcher, &Notify::new()).await;
        assert!(wake.notified().now_or_never().is_none());

        fs::remove_dir(commits).unwrap();
        woken(&wake).await;
    }

    #[test]
    fn a_remote_location_is_not_watched() {
        let watcher = Watcher::default();
        let _watch = watcher.watch(&at("s3://lake/job"), Arc::default());
        assert!(watcher.folders.lock().is_empty());
    }
}

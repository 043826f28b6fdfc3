//! Writes checkpoints the way Spark does: each file under a hidden name, then renamed.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use tempfile::TempDir;

use super::Offsets;

pub const COMMIT_FILE: &str = "v1\n{\"nextBatchWatermarkMs\":0}";

/// A `metadata` file with a query id of its own.
pub fn metadata_file() -> String {
    let (first, last) = (fastrand::u32(..), fastrand::u64(..1 << 48));
    format!("{{\"id\":\"{first:08x}-0000-4000-8000-{last:012x}\"}}")
}

/// An offsets file, planned now, with one line for each Kafka source.
pub fn offsets_file(sources: &[&Offsets]) -> String {
    offsets_file_at(SystemTime::now(), sources)
}

fn offsets_file_at(time: SystemTime, sources: &[&Offsets]) -> String {
    let now = time.duration_since(UNIX_EPOCH).unwrap().as_millis();
    let lines: Vec<_> = sources.iter().map(|source| to_json(source)).collect();
    format!(
        "v1\n{{\"batchWatermarkMs\":0,\"batchTimestampMs\":{now},\"conf\":{{}}}}\n{}",
        lines.join("\n")
    )
}

type ByTopic = BTreeMap<String, BTreeMap<i32, i64>>;

/// Spark's notation, `{"topic":{"0":123}}`.
pub fn to_json(offsets: &Offsets) -> String {
    let mut topics = ByTopic::new();
    for ((topic, partition), offset) in offsets {
        topics.entry(topic.clone()).or_default().insert(*partition, *offset);
    }
    serde_json::to_string(&topics).unwrap()
}

pub fn from_json(json: &str) -> Offsets {
    let mut offsets = Offsets::new();
    for (topic, partitions) in serde_json::from_str::<ByTopic>(json).unwrap() {
        offsets.extend(
            partitions.into_iter().map(|(partition, offset)| ((topic.clone(), partition), offset)),
        );
    }
    offsets
}

pub struct Checkpoint {
    path: PathBuf,
    _parent: Option<TempDir>,
}

impl Checkpoint {
    /// A query with no batch yet, in a temporary folder. Its default group is `spark-NAME`.
    pub fn new(name: &str) -> Self {
        let checkpoint = Self::absent(name);
        checkpoint.create();
        checkpoint
    }

    /// The same before its job has started: the folder does not exist.
    pub fn absent(name: &str) -> Self {
        let parent = TempDir::new().unwrap();
        Self { path: parent.path().join(name), _parent: Some(parent) }
    }

    /// A query with no batch yet, in a folder of the caller's.
    pub fn at(path: impl Into<PathBuf>) -> Self {
        let checkpoint = Self { path: path.into(), _parent: None };
        checkpoint.create();
        checkpoint
    }

    /// Starts a new query here.
    pub fn create(&self) {
        self.write("metadata", metadata_file());
        for log in ["offsets", "commits"] {
            fs::create_dir_all(self.path.join(log)).unwrap();
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The path, as an argument.
    pub fn location(&self) -> &str {
        self.path.to_str().unwrap()
    }

    /// The group that the daemon picks when it is given none.
    pub fn group(&self) -> String {
        format!("spark-{}", self.path.file_name().unwrap().display())
    }

    /// Records where the first source starts, as Spark does before batch 0.
    pub fn start_at(&self, offsets: &Offsets) {
        self.write("sources/0/0", format!("\0v1\n{}", to_json(offsets)));
    }

    pub fn plan(&self, batch: u64, offsets: &Offsets) {
        self.write(&format!("offsets/{batch}"), offsets_file(&[offsets]));
    }

    pub fn commit(&self, batch: u64) {
        self.write(&format!("commits/{batch}"), COMMIT_FILE);
    }

    /// Plans a batch and commits it.
    pub fn finish(&self, batch: u64, offsets: &Offsets) {
        self.plan(batch, offsets);
        self.commit(batch);
    }

    /// The same as if it had happened this long ago, by Spark's timestamp and by the files' times.
    pub fn finish_ago(&self, batch: u64, offsets: &Offsets, ago: Duration) {
        let time = self.plan_ago(batch, offsets, ago);
        self.write_dated(&format!("commits/{batch}"), COMMIT_FILE, time);
    }

    /// Returns when that was.
    pub fn plan_ago(&self, batch: u64, offsets: &Offsets, ago: Duration) -> SystemTime {
        let time = SystemTime::now() - ago;
        self.write_dated(&format!("offsets/{batch}"), offsets_file_at(time, &[offsets]), time);
        time
    }

    /// Removes a batch from both logs, as Spark's purge or a user's rewind does.
    pub fn remove_batch(&self, batch: u64) {
        for log in ["commits", "offsets"] {
            fs::remove_file(self.path.join(format!("{log}/{batch}"))).unwrap();
        }
    }

    pub fn delete(&self) {
        fs::remove_dir_all(&self.path).unwrap();
    }

    pub fn write(&self, file: &str, content: impl AsRef<[u8]>) {
        self.write_dated(file, content, SystemTime::now());
    }

    fn write_dated(&self, file: &str, content: impl AsRef<[u8]>, time: SystemTime) {
        let target = self.path.join(file);
        let hidden =
            target.with_file_name(format!(".{}.tmp", target.file_name().unwrap().display()));
        fs::create_dir_all(target.parent().unwrap()).unwrap();
        fs::write(&hidden, content).unwrap();
        fs::File::open(&hidden).unwrap().set_modified(time).unwrap();
        fs::rename(hidden, target).unwrap();
    }
}

/// Every file's bytes, and every file's and folder's modification time, to show that nothing changed.
pub fn snapshot(path: &Path) -> BTreeMap<PathBuf, (SystemTime, Vec<u8>)> {
    let modified = fs::metadata(path).unwrap().modified().unwrap();
    if !path.is_dir() {
        return [(path.to_owned(), (modified, fs::read(path).unwrap()))].into();
    }
    let children = fs::read_dir(path).unwrap().flat_map(|entry| snapshot(&entry.unwrap().path()));
    children.chain([(path.to_owned(), (modified, Vec::new()))]).collect()
}

//! Writes checkpoints into the fake store as Spark does.

use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use serde_json::json;

use crate::checkpoint::QueryTag;
use crate::clock;
use crate::clock::between;
use crate::offsets::{Offsets, by_topic};
use crate::store::MemoryStore;

/// Spark's default `minBatchesToRetain`.
const KEPT: usize = 100;

#[derive(Clone)]
pub struct Job {
    store: Arc<MemoryStore>,
    /// Within the bucket.
    pub path: String,
    pub id: String,
    /// Where each finished batch ends.
    pub batches: Vec<Offsets>,
}

impl Job {
    pub fn start(store: &Arc<MemoryStore>, path: &str) -> Self {
        let id = format!("{:08x}-0000-4000-8000-000000000000", fastrand::u32(..));
        store.write(&format!("{path}/metadata"), &json!({ "id": id }).to_string());
        Self { store: store.clone(), path: path.into(), id, batches: Vec::new() }
    }

    pub fn tag(&self) -> QueryTag {
        QueryTag::of(Some(&self.id))
    }

    /// Records where the job starts, as Spark does before batch 0.
    pub fn start_at(&self, offsets: &Offsets) {
        self.store.write(
            &format!("{}/sources/0/0", self.path),
            &format!("\0v1\n{}", json!(by_topic(offsets))),
        );
    }

    pub fn plan(&self, end: &Offsets) {
        self.plan_line(&json!(by_topic(end)).to_string());
    }

    pub fn plan_line(&self, line: &str) {
        let millis = between(UNIX_EPOCH, clock::wall()).as_millis() as u64;
        let text = format!("v1\n{}\n{line}", json!({ "batchTimestampMs": millis }));
        self.store.write(&self.file("offsets", self.batches.len()), &text);
    }

    /// Finishes the planned batch.
    pub fn commit(&mut self, end: &Offsets) {
        self.store.write(&self.file("commits", self.batches.len()), "v1\n{}");
        self.batches.push(end.clone());
        self.batches.len().checked_sub(KEPT + 1).into_iter().for_each(|old| self.remove(old));
    }

    pub fn finish(&mut self, end: &Offsets) {
        self.plan(end);
        self.commit(end);
    }

    /// Takes back the newest batch.
    pub fn rewind(&mut self) {
        self.batches.pop();
        self.remove(self.batches.len());
    }

    /// Every file of the copy is dated now.
    pub fn copy_to(&self, path: &str) -> Self {
        for (file, text) in self.files() {
            self.store.write(&file.replacen(&self.path, path, 1), &text);
        }
        Self { path: path.into(), ..self.clone() }
    }

    pub fn date(&self, log: &str, batch: usize, time: SystemTime) {
        self.store.0.lock().files.get_mut(&self.file(log, batch)).unwrap().0 = time;
    }

    pub fn delete(&self) {
        self.files().iter().for_each(|(file, _)| self.store.delete(file));
    }

    fn files(&self) -> Vec<(String, String)> {
        let (contents, folder) = (self.store.0.lock(), format!("{}/", self.path));
        let files = contents.files.iter().filter(|(file, _)| file.starts_with(&folder));
        files
            .map(|(file, (_, bytes))| (file.clone(), String::from_utf8(bytes.to_vec()).unwrap()))
            .collect()
    }

    fn remove(&self, batch: usize) {
        ["commits", "offsets"].iter().for_each(|log| self.store.delete(&self.file(log, batch)));
    }

    fn file(&self, log: &str, batch: usize) -> String {
        format!("{}/{log}/{batch}", self.path)
    }
}

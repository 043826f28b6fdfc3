//! A store in memory, for tests. It counts requests, and can be taken down.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use bytes::Bytes;
use object_store::ListResult;
use object_store::path::Path;
use parking_lot::Mutex;

use super::backend::{self, Backend, File, Want};
use super::fault::Fault;
use crate::clock;

#[derive(Debug, Default)]
pub struct MemoryStore(pub Mutex<Contents>);

#[derive(Debug, Default)]
pub struct Contents {
    pub files: BTreeMap<String, (SystemTime, Bytes)>,
    pub reads: usize,
    pub lists: usize,
    /// Requests for paths that start with one of these fail.
    pub unavailable: Vec<String>,
    /// Requests for paths that start with one of these panic.
    pub panicking: Vec<String>,
    pub latency: Duration,
}

impl MemoryStore {
    pub fn write(&self, path: &str, text: &str) {
        self.write_dated(path, text, clock::wall());
    }

    pub fn write_dated(&self, path: &str, text: &str, time: SystemTime) {
        self.0.lock().files.insert(path.into(), (time, Bytes::copy_from_slice(text.as_bytes())));
    }

    pub fn delete(&self, path: &str) {
        self.0.lock().files.remove(path);
    }

    /// Reads and listings since the last call.
    pub fn take_requests(&self) -> (usize, usize) {
        let contents = &mut *self.0.lock();
        (std::mem::take(&mut contents.reads), std::mem::take(&mut contents.lists))
    }

    async fn reach(&self, path: &Path) -> Result<(), Fault> {
        let latency = self.0.lock().latency;
        if !latency.is_zero() {
            tokio::time::sleep(latency).await;
        }
        let contents = self.0.lock();
        let is_in = |starts: &[String]| starts.iter().any(|it| path.as_ref().starts_with(it));
        assert!(!is_in(&contents.panicking), "the test asked for a panic at {path}");
        if is_in(&contents.unavailable) {
            return Err(Fault::unavailable("the store is down", "Wait"));
        }
        Ok(())
    }
}

#[async_trait]
impl Backend for MemoryStore {
    async fn read(&self, file: &Path, _: Want) -> Result<Option<File>, Fault> {
        self.reach(file).await?;
        let mut contents = self.0.lock();
        contents.reads += 1;
        Ok(contents.files.get(file.as_ref()).map(|(time, content)| File {
            meta: backend::meta(file.clone(), content.len() as u64, *time),
            content: content.clone(),
        }))
    }

    async fn list(&self, folder: &Path) -> Result<ListResult, Fault> {
        assert_ne!(folder.filename(), Some("state"), "state/ must never be listed");
        self.reach(folder).await?;
        let mut contents = self.0.lock();
        contents.lists += 1;
        let (mut listing, prefix) = (backend::empty_listing(), format!("{folder}/"));
        let mut from = prefix.clone();
        while let Some((path, (time, content))) = contents.files.range(from..).next()
            && let Some(below) = path.strip_prefix(&prefix)
        {
            if let Some((name, _)) = below.split_once('/') {
                listing.common_prefixes.push(folder.clone().join(name));
                // `0` follows `/` in ASCII, so this skips all that the folder holds.
                from = format!("{prefix}{name}0");
            } else {
                let file = folder.clone().join(below);
                listing.objects.push(backend::meta(file, content.len() as u64, *time));
                from = format!("{path}\0");
            }
        }
        Ok(listing)
    }
}

//! The little that each kind of store must do. None of it can write.

use std::fmt::Debug;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use bytes::Bytes;
use object_store::path::Path;
use object_store::{ListResult, ObjectMeta};

use super::fault::Fault;
use super::limit::Limit;

/// Room for several hundred thousand partitions. It keeps a wrong path from filling the memory.
pub const MAX_FILE_SIZE: u64 = 16 << 20;
/// Room for some ten thousand partitions, so that few jobs ever need a second read.
const MAX_SMALL_FILE_SIZE: u64 = 256 << 10;

/// The start of the year 9999. Not every later time can be printed.
const LATEST_TIME: Duration = Duration::from_secs(253_370_764_800);

#[async_trait]
pub trait Backend: Debug + Send + Sync {
    /// `None` only if the store is there and the file is not.
    async fn read(&self, file: &Path, want: Want) -> Result<Option<File>, Fault>;

    /// Empty only if the store is there and the folder is empty or absent.
    async fn list(&self, folder: &Path) -> Result<ListResult, Fault>;
}

/// One root's view of a remote store that it shares with others.
#[derive(Debug)]
pub struct Limited {
    pub store: Arc<dyn Backend>,
    pub limit: Arc<Limit>,
}

#[async_trait]
impl Backend for Limited {
    async fn read(&self, file: &Path, want: Want) -> Result<Option<File>, Fault> {
        // In a block, so that the call's large future is made only once it has a place.
        self.limit.run(async { self.store.read(file, want).await }).await
    }

    async fn list(&self, folder: &Path) -> Result<ListResult, Fault> {
        self.limit.run(async { self.store.list(folder).await }).await
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Want {
    /// The content of a small file. Any number of these reads may run at once.
    Content,
    /// The content of any file up to [`MAX_FILE_SIZE`]. The caller keeps these reads few.
    LargeContent,
    MetaOnly,
}

pub struct File {
    pub meta: ObjectMeta,
    pub content: Bytes,
}

impl Want {
    /// A file that is too large is left unread. Its size tells the reader so.
    pub fn reads(self, meta: &ObjectMeta) -> bool {
        self.most_bytes().is_some_and(|most| meta.size <= most)
    }

    pub fn most_bytes(self) -> Option<u64> {
        match self {
            Self::Content => Some(MAX_SMALL_FILE_SIZE),
            Self::LargeContent => Some(MAX_FILE_SIZE),
            Self::MetaOnly => None,
        }
    }
}

/// A file's time can be any number, so it is moved into the range that has a date.
pub fn meta(location: Path, size: u64, modified: SystemTime) -> ObjectMeta {
    let modified = modified.clamp(SystemTime::UNIX_EPOCH, SystemTime::UNIX_EPOCH + LATEST_TIME);
    ObjectMeta { location, last_modified: modified.into(), size, e_tag: None, version: None }
}

pub fn empty_listing() -> ListResult {
    ListResult { common_prefixes: vec![], objects: vec![], extensions: Default::default() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_absurd_time_becomes_the_nearest_date() {
        let (epoch, ages) = (SystemTime::UNIX_EPOCH, Duration::from_secs(1 << 62));
        for (time, date) in [(epoch + ages, "9999-01-01"), (epoch - ages, "1970-01-01")] {
            assert!(meta(Path::ROOT, 0, time).last_modified.to_string().starts_with(date));
        }
    }
}

//! The little that each kind of store must do. None of it can write.

use std::fmt::Debug;

use std::sync::Arc;
use std::time::SystemTime;

use async_trait::async_trait;
use bytes::Bytes;
use object_store::path::Path;
use object_store::{ListResult, ObjectMeta};

use super::fault::Fault;
use super::limit::Limit;

/// Room for several hundred thousand partitions. It keeps a wrong path from filling the memory.
pub const MAX_FILE_SIZE: u64 = 16 << 20;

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
    Content,
    MetaOnly,
}

pub struct File {
    pub meta: ObjectMeta,
    pub content: Bytes,
}

impl Want {
    /// A file that is too large is left unread. Its size tells the reader so.
    pub fn reads(self, meta: &ObjectMeta) -> bool {
        self == Self::Content && meta.size <= MAX_FILE_SIZE
    }
}

pub fn meta(location: Path, size: u64, modified: SystemTime) -> ObjectMeta {
    ObjectMeta { location, last_modified: modified.into(), size, e_tag: None, version: None }
}

pub fn empty_listing() -> ListResult {
    ListResult { common_prefixes: vec![], objects: vec![], extensions: Default::default() }
}

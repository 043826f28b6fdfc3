//! The little that each kind of store must do. None of it can write.

use std::fmt::Debug;
use std::io;
use std::time::SystemTime;

use async_trait::async_trait;
use bytes::Bytes;
use object_store::path::Path;
use object_store::{ListResult, ObjectMeta};
use tokio::sync::oneshot;

use super::fault::Fault;

/// Far above the offsets of a million partitions; keeps a wrong path from filling the memory.
pub const MAX_FILE_SIZE: u64 = 64 << 20;

#[async_trait]
pub trait Backend: Debug + Send + Sync {
    /// `None` only if the store is there and the file is not.
    async fn read(&self, file: &Path, want: Want) -> Result<Option<File>, Fault>;

    /// Empty only if the store is there and the folder is empty or absent.
    async fn list(&self, folder: &Path) -> Result<ListResult, Fault>;

    /// Whether dropping a call ends it. If not, it goes on holding a thread.
    fn can_cancel(&self) -> bool {
        true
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
    /// A file that is too large is left unread, and `Guarded` fails whoever asks for its content.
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

/// For a call that may block for ever: no pool fills up, and nothing waits for it at exit.
pub async fn on_own_thread<T: Send + 'static>(
    call: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> io::Result<T> {
    let (answer, answered) = oneshot::channel();
    std::thread::Builder::new()
        .name("store-call".into())
        .spawn(move || answer.send(call()).is_ok())?;
    answered.await.map_err(io::Error::other)?
}

//! One checkpoint's files in a store, with the file's name on every error.

use std::collections::BTreeMap;
use std::time::SystemTime;

use object_store::ListResult;
use tokio::sync::{Semaphore, SemaphorePermit};

use super::{Damage, format};
use crate::problem::{Problem, Reason};
use crate::store::{Location, MAX_FILE_SIZE, Store, Want};

/// Bounds the bytes in memory, however many queries have large files. Small files never wait.
static LARGE_FILES: Semaphore = Semaphore::const_new(4);

/// How every Java object begins. Spark wrote its logs that way before version 2.1.
const JAVA_SERIALIZATION: &[u8] = b"\xac\xed\x00\x05";

/// The batches in `offsets/` or `commits/`, each with the time that its file was written.
pub type Log = BTreeMap<u64, SystemTime>;

pub struct Files {
    pub store: Store,
    pub location: Location,
}

pub struct File {
    pub location: Location,
    pub written_at: SystemTime,
    /// `None` for a file that is too large to read.
    content: Option<bytes::Bytes>,
    _place_among_large_files: Option<SemaphorePermit<'static>>,
}

impl Files {
    pub fn at(&self, names: &[&str]) -> Location {
        names.iter().fold(self.location.clone(), |location, name| location.child(name))
    }

    pub async fn list(&self, folder: &[&str]) -> Result<ListResult, Problem> {
        self.store.list(&self.at(folder)).await
    }

    /// Also says whether the newest batch's file is empty.
    pub async fn log(&self, folder: &str) -> Result<(Log, bool), Problem> {
        let files = self.list(&[folder]).await?.objects;
        let batches = files
            .iter()
            .filter_map(|file| Some((format::batch_id(file.location.filename()?)?, file)));
        let ends_empty =
            batches.clone().max_by_key(|(id, _)| *id).is_some_and(|(_, it)| it.size == 0);
        Ok((batches.map(|(id, file)| (id, file.last_modified.into())).collect(), ends_empty))
    }

    /// When the file was written, or `None` if it is absent.
    pub async fn written_at(&self, names: &[&str]) -> Result<Option<SystemTime>, Problem> {
        let found = self.store.read(&self.at(names), Want::MetaOnly).await?;
        Ok(found.map(|file| file.meta.last_modified.into()))
    }

    /// Parse the file and drop it soon: a large one keeps other large ones waiting.
    pub async fn get(&self, names: &[&str]) -> Result<Option<File>, Problem> {
        let (location, mut place) = (self.at(names), None);
        let mut found = self.store.read(&location, Want::Content).await?;
        let is_large = |meta: &_| !Want::Content.reads(meta) && Want::LargeContent.reads(meta);
        if found.take_if(|file| is_large(&file.meta)).is_some() {
            place = LARGE_FILES.acquire().await.ok();
            found = self.store.read(&location, Want::LargeContent).await?;
        }
        Ok(found.map(|file| File {
            location,
            written_at: file.meta.last_modified.into(),
            content: Want::LargeContent.reads(&file.meta).then_some(file.content),
            _place_among_large_files: place,
        }))
    }
}

impl File {
    pub fn is_too_large(&self) -> bool {
        self.content.is_none()
    }

    pub fn parse<T>(&self, parser: fn(&[u8]) -> Result<T, Damage>) -> Result<T, Problem> {
        if self.content.as_ref().is_some_and(|content| content.starts_with(JAVA_SERIALIZATION)) {
            return Err(Problem::new(
                Reason::CheckpointInvalid,
                format!("{}: the file's format is older than Spark 2.1", self.location),
                "Only checkpoints of Spark 2.1 or later can be read: upgrade the job, and give it \
                 a new checkpoint",
            ));
        }
        let too_large = || {
            Damage::Invalid(format!("the file is over the limit of {} MiB", MAX_FILE_SIZE >> 20))
        };
        let parsed = self.content.as_deref().ok_or_else(too_large).and_then(parser);
        parsed.map_err(|damage| damaged(&self.location, &damage))
    }
}

pub fn damaged(file: &Location, damage: &Damage) -> Problem {
    let next = match damage {
        Damage::UnknownVersion(_) => "A newer Spark may have written it: upgrade spark-offset-sync",
        _ => {
            "If this is a copy, copy the checkpoint again; if not, restore the file or wait for \
             the job's next batch"
        }
    };
    Problem::new(Reason::CheckpointInvalid, format!("{file}: {damage}"), next)
}

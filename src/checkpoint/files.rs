//! One checkpoint's files in a store, with the file's name on every error.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::SystemTime;

use object_store::{ListResult, ObjectStore, ObjectStoreExt};

use super::{Damage, format};
use crate::problem::{Problem, Reason};
use crate::store::{self, Location};

/// Room for several hundred thousand partitions.
const MAX_FILE_BYTES: u64 = 16 << 20;

/// The batches in `offsets/` or `commits/`, each with the time that its file was written.
pub type Log = BTreeMap<u64, SystemTime>;

pub struct Files {
    pub store: Arc<dyn ObjectStore>,
    pub location: Location,
}

pub struct File {
    pub location: Location,
    pub written_at: SystemTime,
    /// `None` for a file that is too large to read.
    content: Option<bytes::Bytes>,
}

impl Files {
    pub fn at(&self, names: &[&str]) -> Location {
        names.iter().fold(self.location.clone(), |location, name| location.child(name))
    }

    pub async fn list(&self, folder: &[&str]) -> Result<ListResult, Problem> {
        let folder = self.at(folder);
        let listing = self.store.list_with_delimiter(Some(folder.path())).await;
        listing.map_err(|error| store::explain(&error, &folder))
    }

    pub async fn log(&self, folder: &str) -> Result<Log, Problem> {
        let files = self.list(&[folder]).await?.objects;
        let batches = files.iter().filter_map(|file| {
            Some((format::batch_id(file.location.filename()?)?, file.last_modified.into()))
        });
        Ok(batches.collect())
    }

    /// When the file was written, or `None` if it is absent.
    pub async fn written_at(&self, names: &[&str]) -> Result<Option<SystemTime>, Problem> {
        let location = self.at(names);
        let found = present(self.store.head(location.path()).await, &location)?;
        Ok(found.map(|file| file.last_modified.into()))
    }

    pub async fn get(&self, names: &[&str]) -> Result<Option<File>, Problem> {
        let location = self.at(names);
        let Some(found) = present(self.store.get(location.path()).await, &location)? else {
            return Ok(None);
        };
        let written_at = found.meta.last_modified.into();
        if found.meta.size > MAX_FILE_BYTES {
            return Ok(Some(File { location, written_at, content: None }));
        }
        let content = present(found.bytes().await, &location)?;
        Ok(content.map(|content| File { location, written_at, content: Some(content) }))
    }
}

impl File {
    pub fn is_too_large(&self) -> bool {
        self.content.is_none()
    }

    pub fn parse<T>(&self, parser: fn(&[u8]) -> Result<T, Damage>) -> Result<T, Problem> {
        let too_large = || Damage::Invalid("the file is over the limit of 16 MiB".into());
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

fn present<T>(result: object_store::Result<T>, file: &Location) -> Result<Option<T>, Problem> {
    match result {
        Ok(found) => Ok(Some(found)),
        Err(object_store::Error::NotFound { .. }) => Ok(None),
        Err(error) => Err(store::explain(&error, file)),
    }
}

//! One checkpoint's files in a store, with the file's name on every error.

use std::collections::BTreeMap;
use std::time::SystemTime;

use object_store::ListResult;

use super::{Damage, format};
use crate::problem::{Problem, Reason};
use crate::store::{Location, MAX_FILE_SIZE, Store, Want};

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
}

impl Files {
    pub fn at(&self, names: &[&str]) -> Location {
        names.iter().fold(self.location.clone(), |location, name| location.child(name))
    }

    pub async fn list(&self, folder: &[&str]) -> Result<ListResult, Problem> {
        self.store.list(&self.at(folder)).await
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
        let found = self.store.read(&self.at(names), Want::MetaOnly).await?;
        Ok(found.map(|file| file.meta.last_modified.into()))
    }

    pub async fn get(&self, names: &[&str]) -> Result<Option<File>, Problem> {
        let location = self.at(names);
        let found = self.store.read(&location, Want::Content).await?;
        Ok(found.map(|file| File {
            location,
            written_at: file.meta.last_modified.into(),
            content: (file.meta.size <= MAX_FILE_SIZE).then_some(file.content),
        }))
    }
}

impl File {
    pub fn is_too_large(&self) -> bool {
        self.content.is_none()
    }

    pub fn parse<T>(&self, parser: fn(&[u8]) -> Result<T, Damage>) -> Result<T, Problem> {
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

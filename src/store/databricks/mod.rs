//! Databricks volumes, through the Files API.

mod access;
mod api;
mod login;
mod rate;
mod workspace;

use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use async_trait::async_trait;
use bytes::Bytes;
use object_store::ListResult;
use object_store::path::{Path, PathPart};
use parking_lot::Mutex;
use serde::Deserialize;

use self::access::Access;
use self::api::{Answer, Api, Resource};
use self::workspace::{Limits, Workspace};
use super::StoreSettings;
use super::backend::{self, Backend, File, Want};
use super::fault::Fault;
use super::pool;
use crate::problem::Reason;

/// A volume's path has this many names: `Volumes/CATALOG/SCHEMA/VOLUME`.
const VOLUME_DEPTH: usize = 4;

/// Ends a listing that would never end. This many pages hold up to a million names.
const MAX_PAGES: usize = 1000;

/// The volumes that one login can read in one workspace.
#[derive(Debug)]
pub struct Volumes {
    /// A missing host or login is reported by each call, so that other queries go on.
    api: Mutex<Result<Arc<Api>, Fault>>,
    settings: StoreSettings,
    tables: Vec<StoreSettings>,
}

/// The API leaves out a field that is zero, false or empty.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Page {
    contents: Vec<Entry>,
    next_page_token: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Entry {
    name: String,
    is_directory: bool,
    file_size: u64,
    /// In milliseconds since 1970.
    last_modified: i64,
}

pub fn check_offline(root: &Path, settings: &StoreSettings) -> Result<(), Fault> {
    volume_of(root)?;
    Access::find(settings).map(drop)
}

impl Volumes {
    /// `tables` are all the Databricks tables, since those of one workspace share its limits.
    pub fn new(settings: &StoreSettings, tables: &[&StoreSettings]) -> Self {
        let tables: Vec<_> = tables.iter().copied().cloned().collect();
        Self { api: Mutex::new(connect(settings, &tables)), settings: settings.clone(), tables }
    }

    async fn get(&self, resource: Resource<'_>, path: &Path) -> Result<Option<Answer>, Fault> {
        let api = self.api.lock().clone();
        let answer = async { api?.get(resource, path).await }.await;
        if answer.as_ref().is_err_and(|fault| fault.reason != Reason::StoreUnavailable) {
            self.read_profile_again().await;
        }
        answer
    }

    /// The profile may have been corrected, or its token rotated.
    async fn read_profile_again(&self) {
        let (settings, tables) = (self.settings.clone(), self.tables.clone());
        let Ok(new) = pool::run(move || connect(&settings, &tables)).await else { return };
        let mut api = self.api.lock();
        if api.as_ref().map(|api| &api.access) != new.as_ref().map(|new| &new.access) {
            *api = new;
        }
    }

    /// Every path in a volume that does not exist is "not found", just as a job that has not started.
    async fn require(&self, volume: &Path) -> Result<(), Fault> {
        match self.get(Resource::Folder { page_size: 1, page_token: None }, volume).await? {
            Some(_) => Ok(()),
            None => Err(Fault::unavailable(
                "the volume does not exist",
                "Check the names of the catalog, the schema and the volume, and that the host is their workspace",
            )),
        }
    }
}

fn connect(settings: &StoreSettings, tables: &[StoreSettings]) -> Result<Arc<Api>, Fault> {
    let access = Access::find(settings)?;
    let is_here = |table: &&_| Access::find(table).is_ok_and(|other| other.host == access.host);
    let limits = Limits::strictest(tables.iter().filter(is_here));
    Ok(Arc::new(Api::new(Workspace::shared(&access.host, limits), access)))
}

#[async_trait]
impl Backend for Volumes {
    /// Sends a GET even when the content is not wanted, since only a body says why access is denied.
    async fn read(&self, file: &Path, want: Want) -> Result<Option<File>, Fault> {
        if volume_of(file)? == *file {
            return Ok(None);
        }
        let Some(answer) = self.get(Resource::File, file).await? else { return Ok(None) };
        let modified = answer.last_modified.ok_or_else(api::not_understood)?;
        let meta = backend::meta(file.clone(), answer.size, modified);
        let content = if want.reads(&meta) { answer.body.into() } else { Bytes::new() };
        Ok(Some(File { meta, content }))
    }

    async fn list(&self, folder: &Path) -> Result<ListResult, Fault> {
        let volume = volume_of(folder)?;
        let (mut listing, mut page_token) = (backend::empty_listing(), None);
        for _ in 0..MAX_PAGES {
            let resource = Resource::Folder { page_size: 1000, page_token: page_token.as_deref() };
            let Some(answer) = self.get(resource, folder).await? else {
                return self.require(&volume).await.map(|()| backend::empty_listing());
            };
            let page: Page =
                serde_json::from_slice(&answer.body).map_err(|_| api::not_understood())?;
            page.contents.iter().for_each(|entry| entry.add_to(&mut listing, folder));
            // A page may be short or empty. Only a missing token ends the listing.
            page_token = page.next_page_token.filter(|token| !token.is_empty());
            if page_token.is_none() {
                return Ok(listing);
            }
        }
        Err(Fault::misshapen(format!("the folder's listing has more than {MAX_PAGES} pages")))
    }
}

impl Entry {
    fn add_to(&self, listing: &mut ListResult, folder: &Path) {
        // Hadoop cannot address a name that is not usable here, so no checkpoint is lost.
        let name = self.name.trim_end_matches('/');
        let Some(name) = PathPart::parse(name).ok().filter(|_| !name.is_empty()) else { return };
        let path = folder.clone().join(name);
        if self.is_directory {
            listing.common_prefixes.push(path);
        } else {
            let millis = self.last_modified.max(0).unsigned_abs();
            let modified = UNIX_EPOCH + Duration::from_millis(millis);
            listing.objects.push(backend::meta(path, self.file_size, modified));
        }
    }
}

/// The API cannot list catalogs, schemas or volumes.
fn volume_of(path: &Path) -> Result<Path, Fault> {
    if path.parts_count() < VOLUME_DEPTH {
        return Err(Fault::misconfigured(
            "the location does not name one volume",
            "Write /Volumes/CATALOG/SCHEMA/VOLUME/PATH, with any wildcards in PATH only",
        ));
    }
    Ok(path.parts().take(VOLUME_DEPTH).collect())
}

//! Hands out one client for each bucket, and one limit for each configured root.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use object_store::ObjectStore;
use parking_lot::Mutex;

use super::backend::Backend;
use super::cloud::{Bucket, Cloud};
use super::guarded::Guarded;
use super::hdfs::Hdfs;
use super::limit::Limit;
use super::local::Local;
use super::settings::Scope;
use super::spelling::FileSystem;
use super::{Location, StoreSettings};
use crate::problem::Problem;

pub struct Stores {
    tables: Vec<Table>,
    opened: Mutex<Opened>,
}

struct Table {
    /// `stores.NAME`
    name: String,
    scope: Scope,
    settings: StoreSettings,
}

#[derive(Default)]
struct Opened {
    /// By table too, since two prefixes of one bucket may need different credentials.
    backends: HashMap<(Option<String>, FileSystem), Arc<dyn Backend>>,
    roots: HashMap<Location, Arc<dyn ObjectStore>>,
}

impl Stores {
    /// Checks the tables, without any network call.
    pub fn new(settings: &BTreeMap<String, StoreSettings>) -> Result<Self, Problem> {
        let mut tables: Vec<Table> = Vec::new();
        for (name, settings) in settings {
            let name = format!("stores.{name}");
            let scope = settings.validate(&name)?;
            if let Some(other) = tables.iter().find(|other| other.scope == scope) {
                return Err(Problem::configuration(
                    format!("{name}.url: {} has the same url", other.name),
                    "Merge the two tables, or give one a longer prefix",
                ));
            }
            tables.push(Table { name, scope, settings: settings.clone() });
        }
        Ok(Self { tables, opened: Mutex::default() })
    }

    /// A read-only view of the store that holds `root`, which takes the paths of `Location::path`.
    /// Makes no network call and never blocks.
    pub fn open(&self, root: &Location) -> Result<Arc<dyn ObjectStore>, Problem> {
        let mut opened = self.opened.lock();
        if let Some(store) = opened.roots.get(root) {
            return Ok(Arc::clone(store));
        }
        let covering =
            self.tables.iter().filter_map(|table| Some((table.scope.closeness(root)?, table)));
        let table = covering.max_by_key(|(closeness, _)| *closeness).map(|(_, table)| table);
        let defaults = StoreSettings::default();
        let settings = table.map_or(&defaults, |table| &table.settings);

        let key = (table.map(|table| table.name.clone()), root.file_system().clone());
        let backend =
            opened.backends.entry(key).or_insert_with(|| backend(root.file_system(), settings));
        let limit = Limit::new(settings.timeout(), settings.concurrency());
        let store: Arc<dyn ObjectStore> = Arc::new(Guarded::new(Arc::clone(backend), limit));
        opened.roots.insert(root.clone(), Arc::clone(&store));
        Ok(store)
    }
}

fn backend(file_system: &FileSystem, settings: &StoreSettings) -> Arc<dyn Backend> {
    let bucket = match file_system.clone() {
        FileSystem::Local => return Arc::new(Local),
        FileSystem::Hdfs { view, authority } => {
            return Arc::new(Hdfs::new(view, &authority, settings));
        }
        FileSystem::S3 { bucket } => Bucket::S3(bucket),
        FileSystem::Gcs { bucket } => Bucket::Gcs(bucket),
        FileSystem::Azure { container, host } => Bucket::Azure { container, host },
    };
    Arc::new(Cloud::new(bucket, settings))
}

//! Hands out one client for each bucket, and one limit for each configured root.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use parking_lot::Mutex;

use super::backend::{Backend, Limited};
use super::cloud::Cloud;
use super::databricks::{self, Volumes};
use super::hdfs::{self, Hdfs};
use super::limit::{Limit, Line};
use super::local::Local;
use super::settings::Scope;
use super::spelling::{FileSystem, Kind};
use super::{Location, Store, StoreSettings};
use crate::problem::{Problem, Reason};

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
    remotes: HashMap<(Option<String>, FileSystem), Remote>,
    /// By table. All the roots in a Databricks workspace share one limit, which `Volumes` keeps.
    volumes: HashMap<Option<String>, Arc<Volumes>>,
    roots: HashMap<Location, Store>,
}

type Remote = (Arc<dyn Backend>, Arc<Line>);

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

    /// Finds what would keep `root` from being read and needs no network to see, such as a damaged
    /// Hadoop file. It reads local files.
    pub fn check_offline(&self, root: &Location) -> Result<(), Problem> {
        let defaults = StoreSettings::default();
        let settings = self.table_for(root).map_or(&defaults, |table| &table.settings);
        let checked = match root.file_system() {
            FileSystem::Hdfs { view, authority } => hdfs::check_offline(*view, authority, settings),
            FileSystem::Databricks => databricks::check_offline(root.path(), settings),
            _ => Ok(()),
        };
        checked.map_err(|fault| Problem { reason: Reason::Configuration, ..fault.at(root) })
    }

    /// Makes `backend` the store of `root`.
    #[cfg(test)]
    pub fn mount(&self, root: &Location, backend: Arc<dyn Backend>) {
        self.opened.lock().roots.insert(root.clone(), Store::new(backend));
    }

    /// A read-only view of the store that holds `root`. Makes no network call and never blocks.
    pub fn open(&self, root: &Location) -> Store {
        let mut opened = self.opened.lock();
        if let Some(store) = opened.roots.get(root) {
            return store.clone();
        }
        let table = self.table_for(root);
        let defaults = StoreSettings::default();
        let settings = table.map_or(&defaults, |table| &table.settings);

        let limit = |line| Limit::new(settings.timeout(), settings.concurrency(), line);
        let line = || Line::new(settings.concurrency());
        let name = table.map(|table| table.name.clone());
        let key = (name.clone(), root.file_system().clone());
        let Opened { remotes, volumes, .. } = &mut *opened;
        let limited = |store: &dyn Fn() -> Arc<dyn Backend>| -> Arc<dyn Backend> {
            let (store, line) = remotes.entry(key).or_insert_with(|| (store(), line())).clone();
            Arc::new(Limited { store, limit: limit(line) })
        };
        let store = match root.file_system() {
            FileSystem::Local => Arc::new(Local(limit(line()))),
            FileSystem::Cloud(bucket) => {
                limited(&|| Arc::new(Cloud::new(bucket.clone(), settings)))
            }
            FileSystem::Hdfs { view, authority } => {
                limited(&|| Arc::new(Hdfs::new(*view, authority, settings)))
            }
            FileSystem::Databricks => {
                let new = || Arc::new(Volumes::new(settings, &self.databricks_tables()));
                volumes.entry(name).or_insert_with(new).clone()
            }
        };
        opened.roots.entry(root.clone()).or_insert(Store::new(store)).clone()
    }

    fn databricks_tables(&self) -> Vec<&StoreSettings> {
        let tables = self.tables.iter().filter(|table| table.scope.kind() == Kind::Databricks);
        tables.map(|table| &table.settings).collect()
    }

    fn table_for(&self, root: &Location) -> Option<&Table> {
        let covering =
            self.tables.iter().filter_map(|table| Some((table.scope.closeness(root)?, table)));
        covering.max_by_key(|(closeness, _)| *closeness).map(|(_, table)| table)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::store::testing::at;

    fn stores(tables: Value) -> Result<Stores, Problem> {
        Stores::new(&serde_json::from_value(tables).unwrap())
    }

    #[test]
    fn the_table_with_the_narrowest_url_applies() {
        let stores = stores(json!({
            "all": { "url": "s3a://" },
            "lake": { "url": "s3://lake" },
            "team": { "url": "s3n://lake/team/" },
            "account": { "url": "wasbs://acct.blob.core.windows.net" },
            "nfs": { "url": "/mnt/nfs" },
        }))
        .unwrap();
        for (location, table) in [
            ("s3://other/job", Some("stores.all")),
            ("s3://lake/team2", Some("stores.lake")),
            ("s3a://lake/team/job", Some("stores.team")),
            ("abfss://box@acct.dfs.core.windows.net/job", Some("stores.account")),
            ("abfss://box@other.dfs.core.windows.net/job", None),
            ("file:/mnt/nfs/job", Some("stores.nfs")),
            ("gs://lake/job", None),
        ] {
            assert_eq!(stores.table_for(&at(location)).map(|table| table.name.as_str()), table);
        }
    }

    #[test]
    fn roots_share_their_buckets_client_but_not_their_limit() {
        let stores = stores(json!({})).unwrap();
        ["s3://lake/a", "s3a://lake/a/", "s3://lake/b"]
            .iter()
            .for_each(|it| drop(stores.open(&at(it))));
        assert_eq!(stores.opened.lock().roots.len(), 2);
        assert_eq!(stores.opened.lock().remotes.len(), 1);
    }

    #[test]
    fn a_wrong_table_is_refused_by_key_without_quoting_a_value() {
        let (s3, azure) = ("s3://lake", "abfss://");
        for (table, expected) in [
            (json!({}), "url: it is missing"),
            (json!({ "url": "lake" }), "url: it is not the start"),
            (json!({ "url": "s3://lake/*" }), "url: it is not the start"),
            (json!({ "url": "s3://id:HUSH@lake" }), "url: the s3:// location holds"),
            (json!({ "url": s3, "sas_token": "sig=HUSH" }), "sas_token: it does not apply to S3"),
            (json!({ "url": s3, "endpoint": "minio:9000" }), "endpoint: it is not an http"),
            (
                json!({ "url": s3, "endpoint": "https://id:HUSH@host" }),
                "endpoint: it is not an http",
            ),
            (json!({ "url": s3, "region": "EU West" }), "region: it is not"),
            (json!({ "url": s3, "profile": " " }), "profile: it is empty"),
            (json!({ "url": s3, "role_arn": "reader" }), "role_arn: it is not an ARN"),
            (json!({ "url": s3, "access_key_id": "HUSH\nHUSH" }), "access_key_id: it holds a line"),
            (
                json!({ "url": s3, "access_key_id": "HUSH" }),
                "access_key_id: it needs `secret_access_key`",
            ),
            (
                json!({ "url": s3, "anonymous": true, "profile": "a" }),
                "profile: `anonymous` is set too",
            ),
            (json!({ "url": s3, "timeout": "20" }), "timeout: it is not a duration"),
            (json!({ "url": s3, "timeout": "0s" }), "timeout: it is not a duration"),
            (json!({ "url": s3, "concurrency": 0 }), "concurrency: it is not between"),
            (
                json!({ "url": "gs://", "service_account_key": "/HUSH.json" }),
                "service_account_key: it is not a JSON",
            ),
            (
                json!({ "url": azure, "account_key": "AccountKey=HUSH;" }),
                "account_key: it is not Base64",
            ),
            (
                json!({ "url": azure, "sas_token": "https://a/?sig=HUSH" }),
                "sas_token: it is not a SAS",
            ),
            (json!({ "url": "hdfs://", "namenodes": "a:8020,,b" }), "namenodes: it is not a list"),
            (
                json!({ "url": azure, "client_id": "a", "client_secret": "HUSH" }),
                "client_secret: it needs `tenant_id`",
            ),
            (
                json!({ "url": "dbfs:/Volumes", "client_id": "a" }),
                "client_id: it needs `client_secret`",
            ),
            (
                json!({ "url": "dbfs:/Volumes", "requests_per_second": 0 }),
                "requests_per_second: it is not between",
            ),
            (
                json!({ "url": s3, "requests_per_second": 5 }),
                "requests_per_second: it does not apply",
            ),
            (json!({ "url": "hdfs://", "keytab": "/k" }), "keytab: it needs `principal`"),
        ] {
            let problem = stores(json!({ "x": table })).err().expect(expected).to_string();
            assert!(problem.starts_with(&format!("stores.x.{expected}")), "{problem}");
            assert!(!problem.contains("HUSH"), "{problem}");
        }
    }

    #[test]
    fn an_unusable_hadoop_configuration_is_found_offline() {
        let folder = tempfile::tempdir().unwrap();
        let site = folder.path().join("core-site.xml");
        let check = |location, keytab: Option<&str>| {
            let principal = keytab.map(|_| "reader");
            let table = json!({ "url": "hdfs://", "hadoop_conf_dir": folder.path(), "keytab": keytab, "principal": principal });
            stores(json!({ "x": table })).unwrap().check_offline(&at(location))
        };
        let refusal = |location, keytab| {
            let problem = check(location, keytab).unwrap_err();
            assert_eq!(problem.reason, Reason::Configuration);
            problem.what
        };
        assert!(refusal("hdfs://nn/job", None).contains("holds no readable core-site.xml"));
        for (content, why) in
            [("<configuration><property>", "not valid XML"), ("<html/>", "not a <configuration>")]
        {
            std::fs::write(&site, content).unwrap();
            let what = refusal("hdfs://nn/job", None);
            assert!(what.contains("core-site.xml cannot be used") && what.contains(why), "{what}");
        }
        assert_eq!(check("s3://lake/job", None), Ok(()));

        std::fs::write(&site, "<configuration/>").unwrap();
        assert_eq!(check("hdfs://nn/job", None), Ok(()));
        assert!(refusal("hdfs:///job", None).contains("fs.defaultFS"));
        assert!(refusal("hdfs://nn/job", Some("/no/such.keytab")).contains("/no/such.keytab"));
        std::os::unix::fs::symlink("gone.xml", folder.path().join("hdfs-site.xml")).unwrap();
        assert!(refusal("hdfs://nn/job", None).contains("hdfs-site.xml cannot be used"));
    }

    #[test]
    fn a_wildcard_for_a_volumes_own_name_is_found_offline() {
        let table = json!({ "url": "dbfs:/Volumes", "endpoint": "http://127.0.0.1:1", "bearer_token": "a" });
        let stores = stores(json!({ "x": table })).unwrap();
        assert_eq!(stores.check_offline(&at("dbfs:/Volumes/main/ops/jobs")), Ok(()));
        let problem = stores.check_offline(&at("dbfs:/Volumes/main/ops")).unwrap_err();
        assert!(problem.next.contains("wildcards in PATH only"), "{problem}");
    }

    #[test]
    fn two_tables_cannot_have_one_url() {
        let problem = stores(json!({ "a": { "url": "s3://lake" }, "b": { "url": "s3a://lake/" } }));
        assert_eq!(problem.err().unwrap().what, "stores.b.url: stores.a has the same url");
    }
}

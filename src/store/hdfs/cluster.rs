//! Turns a location's authority, its table and Hadoop's configuration into a client.

use std::collections::BTreeSet;

use hdfs_native::{Client, ClientBuilder};
use object_store::path::Path;

use super::errors::fault;
use super::site_files::{self, Properties};
use crate::store::StoreSettings;
use crate::store::fault::Fault;

const NAMENODES: &str = "dfs.ha.namenodes.";
const RPC_ADDRESS: &str = "dfs.namenode.rpc-address.";
const DEFAULT_PORT: u16 = 8020;

/// The name service that is made up for a table's `namenodes`, if its `url` names none.
const TABLE_SERVICE: &str = "configured-namenodes";

#[derive(Debug)]
pub struct Cluster {
    pub view: bool,
    /// Empty for `fs.defaultFS`.
    pub authority: String,
    pub settings: StoreSettings,
}

/// Where a ViewFS has something mounted. Plain HDFS has one mount, at the top.
#[derive(Debug, PartialEq)]
pub struct Mounts(Vec<Path>);

impl Cluster {
    /// `turn` picks the NameNode that is asked first.
    pub fn connect(&self, turn: usize) -> Result<(Client, Mounts), Fault> {
        let (builder, mounts) = self.configure(turn)?;
        Ok((builder.build().map_err(|error| fault(&error))?, mounts))
    }

    /// Reads files, and so blocks.
    pub fn configure(&self, turn: usize) -> Result<(ClientBuilder, Mounts), Fault> {
        let settings = &self.settings;
        let folder = site_files::folder(settings.hadoop_conf_dir.as_deref());
        let mut properties =
            folder.as_deref().map(site_files::read).transpose()?.unwrap_or_default();
        let (url, mounts) = self.prepare(&mut properties, turn)?;

        let mut builder = ClientBuilder::new().with_url(url).with_config(properties);
        if let Some(folder) = folder {
            builder = builder.with_config_dir(folder.to_string_lossy());
        }
        if let Some(user) = &settings.user {
            builder = builder.with_user(user);
        }
        if let Some(principal) = &settings.principal {
            builder = builder.with_kerberos_principal(principal);
        }
        if let Some(keytab) = &settings.keytab {
            // Kerberos itself would only say that it has no credentials.
            std::fs::File::open(keytab).map_err(|error| {
                Fault::denied(
                    format!("the keytab {keytab} cannot be read: {error}"),
                    "Correct `keytab`, or the file's permissions",
                )
            })?;
            builder = builder.with_kerberos_keytab(keytab);
        }
        Ok((builder, mounts))
    }

    /// Completes the properties, and returns the URL to connect to.
    fn prepare(&self, properties: &mut Properties, turn: usize) -> Result<(String, Mounts), Fault> {
        let mut set = |key: &str, value: &str| properties.insert(key.to_owned(), value.to_owned());
        // Hadoop's defaults retry for minutes, which would hide the cause behind the deadline.
        set("dfs.client.failover.max.attempts", "5");
        set("dfs.client.failover.sleep.base.millis", "100");
        set("dfs.client.failover.sleep.max.millis", "1000");
        if self.settings.principal.is_some() {
            set("hadoop.security.authentication", "kerberos");
        }
        let url = self.url(properties)?;
        let mounts = match url.strip_prefix("viewfs://") {
            Some(table) => mount_table(table, properties)?,
            None => Mounts(vec![Path::ROOT]),
        };
        for (_, ids) in properties.iter_mut().filter(|(key, _)| key.starts_with(NAMENODES)) {
            let mut order: Vec<_> = ids.split(',').map(str::trim).collect();
            let first = turn % order.len();
            order.rotate_left(first);
            *ids = order.join(",");
        }
        Ok((url, mounts))
    }

    fn url(&self, properties: &mut Properties) -> Result<String, Fault> {
        if let Some(namenodes) = self.settings.namenodes.as_ref().filter(|_| !self.view) {
            let is_service = !self.authority.is_empty() && !self.authority.contains(':');
            let service = if is_service { &self.authority } else { TABLE_SERVICE };
            define_service(properties, service, namenodes);
            return Ok(format!("hdfs://{service}"));
        }
        let (mut view, mut authority) = (self.view, self.authority.clone());
        if authority.is_empty() {
            // `hdfs:///path` stands for a job's bare path, so it follows a default of either scheme.
            let default = properties.get("fs.defaultFS").and_then(|url| url.split_once("://"));
            match default.map(|(scheme, rest)| (scheme, rest.trim_end_matches('/'))) {
                Some(("viewfs", table)) => (view, authority) = (true, table.to_owned()),
                _ if view => {}
                Some(("hdfs", name)) if !name.is_empty() => authority = name.to_owned(),
                _ => {
                    return Err(Fault::misconfigured(
                        "the location names no NameNode, and fs.defaultFS is not set to one",
                        "Write hdfs://HOST:PORT/PATH, or set HADOOP_CONF_DIR or `hadoop_conf_dir`",
                    ));
                }
            }
        }
        Ok(match (view, authority.as_str()) {
            (true, "") => "viewfs://default".to_owned(),
            (true, table) => format!("viewfs://{table}"),
            (false, name) => format!("hdfs://{}", reachable(name, properties)),
        })
    }
}

/// `hdfs-native` takes a name without a port for an HA service. Hadoop also allows a service with
/// one NameNode, and a host on the default port.
fn reachable(name: &str, properties: &mut Properties) -> String {
    if !has_port(name) && !properties.contains_key(&format!("{NAMENODES}{name}")) {
        match properties.get(&format!("{RPC_ADDRESS}{name}")).cloned() {
            Some(address) => define_service(properties, name, &address),
            None => return with_port(name),
        }
    }
    name.to_owned()
}

fn define_service(properties: &mut Properties, service: &str, addresses: &str) {
    let mut ids = Vec::new();
    for (index, address) in addresses.split(',').enumerate() {
        properties.insert(format!("{RPC_ADDRESS}{service}.n{index}"), with_port(address.trim()));
        ids.push(format!("n{index}"));
    }
    properties.insert(format!("{NAMENODES}{service}"), ids.join(","));
}

fn has_port(address: &str) -> bool {
    address.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok())
}

fn with_port(address: &str) -> String {
    if has_port(address) { address.to_owned() } else { format!("{address}:{DEFAULT_PORT}") }
}

/// `hdfs-native` refuses a mount table without a fallback, so one is added. No call reaches it,
/// because `Mounts` refuses every path that is not mounted.
fn mount_table(table: &str, properties: &mut Properties) -> Result<Mounts, Fault> {
    let link = format!("fs.viewfs.mounttable.{table}.link");
    let links = properties.iter().filter_map(|(key, target)| {
        let point = match key.strip_prefix(&link)? {
            "Fallback" => Path::ROOT,
            rest => Path::parse(rest.strip_prefix('.')?).ok()?,
        };
        Some((key.clone(), point, target.clone()))
    });
    let (mut points, mut fallback) = (Vec::new(), None);
    for (key, point, target) in links.collect::<Vec<_>>() {
        let Some(rest) = target.strip_prefix("hdfs://") else {
            return Err(Fault::misconfigured(
                format!("the mount table {table} has a mount outside HDFS, at /{point}"),
                "Give the hdfs:// location that the checkpoint's mount leads to",
            ));
        };
        let (name, path) = rest.split_once('/').unwrap_or((rest, ""));
        let target = format!("hdfs://{}/{path}", reachable(name, properties));
        properties.insert(key, target.clone());
        fallback = Some(target);
        points.push(point);
    }
    let fallback = fallback.ok_or_else(|| {
        Fault::misconfigured(
            format!("the Hadoop configuration has no mount table called {table}"),
            "Point `hadoop_conf_dir` or HADOOP_CONF_DIR to a copy of the cluster's client configuration",
        )
    })?;
    properties.entry(format!("{link}Fallback")).or_insert(fallback);
    Ok(Mounts(points))
}

impl Mounts {
    pub fn check(&self, path: &Path) -> Result<(), Fault> {
        if self.0.iter().any(|point| path.prefix_matches(point)) {
            return Ok(());
        }
        Err(Fault::misconfigured(
            "nothing is mounted there",
            "Check the path against the ViewFS mount table",
        ))
    }

    /// The subfolders of `folder` that lead to mounts.
    pub fn below(&self, folder: &Path) -> Vec<Path> {
        let names = self.0.iter().filter_map(|point| point.prefix_match(folder)?.next());
        names.map(|name| folder.clone().join(name)).collect::<BTreeSet<_>>().into_iter().collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::store::testing::table;

    fn cluster(view: bool, authority: &str) -> Cluster {
        Cluster { view, authority: authority.into(), settings: StoreSettings::default() }
    }

    fn site() -> Properties {
        [
            ("fs.defaultFS", "hdfs://ha/"),
            ("dfs.ha.namenodes.ha", "a, b,c"),
            ("dfs.namenode.rpc-address.single", "nn:9000"),
            ("fs.viewfs.mounttable.all.link./data/jobs", "hdfs://nn/jobs"),
        ]
        .map(|(key, value)| (key.to_owned(), value.to_owned()))
        .into()
    }

    #[test]
    fn an_authority_means_what_it_means_to_hadoop() {
        for (authority, url) in [
            ("", "hdfs://ha"),
            ("nn:9000", "hdfs://nn:9000"),
            ("nn", "hdfs://nn:8020"),
            ("single", "hdfs://single"),
        ] {
            assert_eq!(cluster(false, authority).prepare(&mut site(), 0).unwrap().0, url);
        }
        let fault = cluster(false, "").prepare(&mut Properties::new(), 0).unwrap_err();
        assert!(fault.why.contains("fs.defaultFS"));
    }

    #[test]
    fn each_turn_asks_the_next_namenode_first() {
        for (turn, order) in [(0, "a,b,c"), (1, "b,c,a"), (5, "c,a,b")] {
            let mut properties = site();
            cluster(false, "ha").prepare(&mut properties, turn).unwrap();
            assert_eq!(properties["dfs.ha.namenodes.ha"], order);
        }
    }

    #[test]
    fn a_table_can_define_a_name_service() {
        let mut properties = Properties::new();
        let cluster = Cluster {
            settings: table(json!({ "namenodes": "a:9000, b" })),
            ..cluster(false, "prod")
        };
        assert_eq!(cluster.prepare(&mut properties, 0).unwrap().0, "hdfs://prod");
        assert_eq!(properties["dfs.namenode.rpc-address.prod.n1"], "b:8020");
    }

    #[test]
    fn a_view_has_only_what_is_mounted() {
        let (_, mounts) = cluster(true, "all").prepare(&mut site(), 0).unwrap();
        assert!(
            mounts.check(&"data/jobs/a".into()).is_ok()
                && mounts.check(&"data/other".into()).is_err()
        );
        assert_eq!(mounts.below(&"data".into()), [Path::from("data/jobs")]);
        assert!(
            cluster(true, "typo")
                .prepare(&mut site(), 0)
                .unwrap_err()
                .why
                .contains("no mount table")
        );
    }
}

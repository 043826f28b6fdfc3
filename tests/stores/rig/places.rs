//! A bucket, container or folder of a test's own. The test writes to it directly; the daemon
//! reaches it through a proxy, with credentials that can only list and read.

use std::path::PathBuf;
use std::sync::{Arc, LazyLock};

use base64::prelude::{BASE64_STANDARD, Engine};
use futures::{StreamExt, TryStreamExt, stream};
use hdfs_native::ClientBuilder;
use hdfs_native_object_store::HdfsObjectStore;
use object_store::azure::MicrosoftAzureBuilder;
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::prefix::PrefixStore;
use object_store::{ObjectMeta, ObjectStore, ObjectStoreExt};
use openssl::{hash::MessageDigest, pkey::PKey, sign::Signer};
use tokio::runtime::Runtime;

use super::files_api::{self, FilesApi};
use super::proxy_to;
use crate::support::proxy::Proxy;
use crate::support::{minio, stack, unique};

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Local,
    S3,
    /// The GCS client against MinIO, which speaks the same XML API.
    Gcs,
    Azure,
    Hdfs,
    /// A volume, behind a stand-in for the Files API.
    Databricks,
}

#[derive(Clone)]
pub struct Place {
    pub kind: Kind,
    pub name: String,
    /// As a job would spell it.
    pub url: String,
    /// The line of the place's table that says where the server is.
    pub address: String,
    /// The lines that log in.
    pub login: String,
    proxy: Option<Arc<Proxy>>,
    writer: Arc<dyn ObjectStore>,
    hdfs: Option<hdfs_native::Client>,
    files_api: Option<FilesApi>,
}

impl Place {
    pub fn new(kind: Kind) -> Self {
        let name = unique("place");
        match kind {
            Kind::Local => Self::local(name),
            Kind::S3 => Self::minio(kind, name),
            // The GCS client escapes a hyphen in a bucket's name, which MinIO does not undo.
            Kind::Gcs => Self::minio(kind, name.replace('-', "x")),
            Kind::Azure => Self::azurite(name),
            Kind::Databricks => Self::volume(name),
            Kind::Hdfs => {
                let proxy = proxy_to(&hdfs_address("hdfs"));
                let place = Self::on_hdfs(
                    "hdfs",
                    &format!("hdfs://{}", proxy.address),
                    ClientBuilder::new().with_user("hdfs"),
                );
                Self { proxy: Some(Arc::new(proxy)), login: "user = 'reader'".into(), ..place }
            }
        }
    }

    fn bare(kind: Kind, name: String, url: String, writer: impl ObjectStore) -> Self {
        let (address, login) = Default::default();
        Self {
            kind,
            name,
            url,
            address,
            login,
            proxy: None,
            writer: Arc::new(writer),
            hdfs: None,
            files_api: None,
        }
    }

    fn local(name: String) -> Self {
        let folder = stack::dir().join(&name);
        std::fs::create_dir(&folder).unwrap();
        let writer = LocalFileSystem::new_with_prefix(&folder).unwrap();
        Self::bare(Kind::Local, name, format!("file:{}", folder.display()), writer)
    }

    fn volume(name: String) -> Self {
        let volume = format!("/Volumes/main/ops/{name}");
        let on_disk = Self::local(name);
        let api = FilesApi::start(&RUNTIME, &volume, &on_disk.folder());
        let proxy = proxy_to(&api.url);
        Self {
            kind: Kind::Databricks,
            url: format!("dbfs:{volume}"),
            address: format!("endpoint = 'http://{}'", proxy.address),
            login: format!(
                "client_id = '{}'\nclient_secret = '{}'",
                files_api::CLIENT_ID,
                files_api::CLIENT_SECRET
            ),
            proxy: Some(Arc::new(proxy)),
            files_api: Some(api),
            ..on_disk
        }
    }

    fn minio(kind: Kind, name: String) -> Self {
        let reader = minio::new_bucket(&name);
        let (scheme, login) = if kind == Kind::S3 {
            ("s3a", reader)
        } else {
            minio(&["anonymous", "set", "download", &format!("minio/{name}")]);
            ("gs", "bearer_token = 'dummy-token'".into())
        };
        let writer = minio::writer(&name);
        let proxy = proxy_to(&stack::var("MINIO_ENDPOINT"));
        let (url, address) =
            (format!("{scheme}://{name}"), format!("endpoint = 'http://{}'", proxy.address));
        Self { address, login, proxy: Some(Arc::new(proxy)), ..Self::bare(kind, name, url, writer) }
    }

    fn azurite(name: String) -> Self {
        let (endpoint, account) = (stack::var("AZURITE_ENDPOINT"), stack::var("AZURITE_ACCOUNT"));
        let create =
            format!("{endpoint}/{name}?restype=container&{}", account_sas("wc", "2999-01-01"));
        let request = reqwest::Client::builder().no_proxy().build().unwrap().put(create).body("");
        RUNTIME.block_on(async { request.send().await.unwrap().error_for_status().unwrap() });
        let writer = MicrosoftAzureBuilder::new()
            .with_endpoint(endpoint.clone())
            .with_allow_http(true)
            .with_account(&account)
            .with_access_key(stack::var("AZURITE_KEY"))
            .with_container_name(&name);
        let proxy = proxy_to(&endpoint);
        let url = format!("abfss://{name}@{account}.dfs.core.windows.net");
        Self {
            address: format!("endpoint = 'http://{}/{account}'", proxy.address),
            login: format!("sas_token = '{}'", account_sas("rl", "2999-01-01")),
            proxy: Some(Arc::new(proxy)),
            ..Self::bare(Kind::Azure, name, url, writer.build().unwrap())
        }
    }

    /// A folder in one of the stack's clusters, written to as `superuser`.
    pub fn on_hdfs(cluster: &str, file_system: &str, superuser: ClientBuilder) -> Self {
        let name = unique("place");
        let conf = stack::dir().join(format!("{cluster}.conf"));
        let builder = superuser.with_config_dir(conf.to_str().unwrap());
        let client = builder.with_io_runtime(RUNTIME.handle().clone()).build().unwrap();
        let writer = PrefixStore::new(HdfsObjectStore::new(client.clone()), name.as_str());
        let url = format!("{file_system}/{name}");
        Self { hdfs: Some(client), ..Self::bare(Kind::Hdfs, name, url, writer) }
    }

    pub fn proxy(&self) -> &Proxy {
        self.proxy.as_ref().expect("a remote store")
    }

    pub fn files_api(&self) -> &FilesApi {
        self.files_api.as_ref().expect("a volume")
    }

    pub fn folder(&self) -> PathBuf {
        self.url.strip_prefix("file:").expect("a local store").into()
    }

    /// The place's `[stores.NAME]` table.
    pub fn table(&self) -> String {
        self.table_with(&self.login)
    }

    /// The same with other keys in place of the login.
    pub fn table_with(&self, keys: &str) -> String {
        format!("[stores.{}]\nurl = '{}'\n{}\n{keys}\n", self.name, self.url, self.address)
    }

    pub fn put(&self, file: &str, content: &str) {
        self.put_all([(file.to_owned(), content.to_owned())]);
    }

    pub fn put_all(&self, files: impl IntoIterator<Item = (String, String)>) {
        let put = async |(file, content): (String, String)| {
            self.writer.put(&Path::parse(file).unwrap(), content.into()).await.unwrap();
        };
        RUNTIME.block_on(stream::iter(files).for_each_concurrent(8, put));
    }

    /// Can be called from a proxy's hook, which is inside another runtime.
    pub fn delete(&self, file: &str) {
        let delete = || RUNTIME.block_on(self.writer.delete(&Path::parse(file).unwrap())).unwrap();
        std::thread::scope(|scope| scope.spawn(delete).join().unwrap());
    }

    pub fn files(&self) -> Vec<ObjectMeta> {
        let mut files: Vec<_> = RUNTIME.block_on(self.writer.list(None).try_collect()).unwrap();
        files.sort_by(|a, b| a.location.cmp(&b.location));
        files
    }

    pub fn hdfs_chmod(&self, path: &str, mode: u32) {
        let path = format!("/{}/{path}", self.name);
        RUNTIME.block_on(self.hdfs.as_ref().unwrap().set_permission(&path, mode)).unwrap();
    }
}

pub fn minio(arguments: &[&str]) -> String {
    stack::call(&[&["minio_mc"], arguments].concat())
}

/// A cluster's `fs.defaultFS`.
pub fn hdfs_address(cluster: &str) -> String {
    let site = stack::read_lossy(&stack::dir().join(format!("{cluster}.conf/core-site.xml")));
    let (_, rest) = site.split_once("fs.defaultFS</name><value>").unwrap();
    rest.split('<').next().unwrap().to_owned()
}

/// A SAS token for the blobs of Azurite's account.
pub fn account_sas(permissions: &str, last_day: &str) -> String {
    let (version, end) = ("2020-12-06", format!("{last_day}T00:00:00Z"));
    let text = format!(
        "{}\n{permissions}\nb\nco\n\n{end}\n\n\n{version}\n\n",
        stack::var("AZURITE_ACCOUNT")
    );
    let key = PKey::hmac(&BASE64_STANDARD.decode(stack::var("AZURITE_KEY")).unwrap()).unwrap();
    let signature =
        Signer::new(MessageDigest::sha256(), &key).unwrap().sign_oneshot_to_vec(text.as_bytes());
    let signature = BASE64_STANDARD.encode(signature.unwrap());
    let pairs = [
        ("sv", version),
        ("ss", "b"),
        ("srt", "co"),
        ("sp", permissions),
        ("se", &end),
        ("sig", &signature),
    ];
    url::form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish()
}

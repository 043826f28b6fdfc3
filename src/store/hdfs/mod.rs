//! HDFS and ViewFS without a JVM, through `hdfs-native`.

mod cluster;
mod errors;
mod site_files;

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use hdfs_native::Client;
use hdfs_native::client::FileStatus;
use object_store::path::{Path, PathPart};
use object_store::{ListResult, ObjectMeta};
use parking_lot::Mutex;
use tokio::runtime::{Builder, Handle, Runtime};
use tokio::sync::OnceCell;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use self::cluster::{Cluster, Mounts};
use self::errors::{fault, is_absent};
use super::StoreSettings;
use super::backend::{self, Backend, File, Want};
use super::fault::Fault;

#[derive(Debug)]
pub struct Hdfs {
    cluster: Arc<Cluster>,
    current: Mutex<CurrentSession>,
}

#[derive(Debug, Default)]
struct CurrentSession {
    session: Option<Arc<Session>>,
    /// How many sessions were given up. Each new one asks the next NameNode first.
    turn: usize,
}

/// One client, on a runtime of its own. Its Kerberos calls block while the KDC is silent, which
/// must not hold up other queries. Also, only ending the runtime closes its sockets to a frozen
/// NameNode.
#[derive(Debug)]
struct Session {
    runtime: Option<Runtime>,
    handle: Handle,
    turn: usize,
    connection: Arc<OnceCell<Arc<Connection>>>,
}

#[derive(Debug)]
struct Connection {
    client: Client,
    mounts: Mounts,
}

/// Reads the Hadoop files and the keytab as a connection would, and connects to nothing.
pub fn check_offline(view: bool, authority: &str, settings: &StoreSettings) -> Result<(), Fault> {
    let cluster = Cluster { view, authority: authority.to_owned(), settings: settings.clone() };
    cluster.configure(0).map(drop)
}

impl Hdfs {
    pub fn new(view: bool, authority: &str, settings: &StoreSettings) -> Self {
        let cluster = Cluster { view, authority: authority.to_owned(), settings: settings.clone() };
        Self { cluster: Arc::new(cluster), current: Mutex::default() }
    }

    fn session(&self) -> Result<Arc<Session>, Fault> {
        let mut current = self.current.lock();
        let session = match current.session.take() {
            Some(session) => session,
            None => Arc::new(Session::start(current.turn)?),
        };
        Ok(Arc::clone(current.session.insert(session)))
    }

    async fn call<T, F>(
        &self,
        call: impl FnOnce(Arc<Connection>) -> F + Send + 'static,
    ) -> Result<T, Fault>
    where
        T: Send + 'static,
        F: Future<Output = Result<T, Fault>> + Send,
    {
        let session = self.session()?;
        let mut pending =
            PendingCall { hdfs: self, turn: session.turn, since: Some(Instant::now()) };
        let (cluster, cell, turn) =
            (Arc::clone(&self.cluster), Arc::clone(&session.connection), session.turn);
        let task = session.handle.spawn(async move {
            let connect = || async {
                let (client, mounts) = cluster.connect(turn)?;
                Ok::<_, Fault>(Arc::new(Connection { client, mounts }))
            };
            call(Arc::clone(cell.get_or_try_init(connect).await?)).await
        });
        let result = AbortOnDropHandle::new(task).await;
        pending.since = None;
        result.unwrap_or_else(|_| {
            Err(Fault::unavailable("the HDFS client stopped", "Check the NameNode's log"))
        })
    }
}

/// `hdfs-native` fails over only when a NameNode answers or hangs up, so it would wait for a frozen
/// one for ever. A call that is dropped after a long wait therefore ends its session.
struct PendingCall<'a> {
    hdfs: &'a Hdfs,
    turn: usize,
    since: Option<Instant>,
}

impl Drop for PendingCall<'_> {
    fn drop(&mut self) {
        let long = self.hdfs.cluster.settings.timeout() / 2;
        let mut current = self.hdfs.current.lock();
        if self.since.is_some_and(|since| since.elapsed() >= long) && current.turn == self.turn {
            *current = CurrentSession { session: None, turn: self.turn + 1 };
        }
    }
}

impl Session {
    fn start(turn: usize) -> Result<Self, Fault> {
        let runtime =
            Builder::new_multi_thread().worker_threads(1).thread_name("hdfs").enable_all().build();
        let runtime = runtime.map_err(|error| {
            Fault::unavailable(error.to_string(), "Check this machine's limit on open files")
        })?;
        let handle = runtime.handle().clone();
        Ok(Self { handle, runtime: Some(runtime), turn, connection: Arc::default() })
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

#[async_trait]
impl Backend for Hdfs {
    async fn read(&self, file: &Path, want: Want) -> Result<Option<File>, Fault> {
        let file = file.clone();
        self.call(move |connection| async move { connection.read(&file, want).await }).await
    }

    async fn list(&self, folder: &Path) -> Result<ListResult, Fault> {
        let folder = folder.clone();
        self.call(move |connection| async move { connection.list(&folder).await }).await
    }
}

impl Connection {
    async fn read(&self, file: &Path, want: Want) -> Result<Option<File>, Fault> {
        self.mounts.check(file)?;
        let Some(status) = self.status(file).await? else { return Ok(None) };
        if status.isdir {
            return Err(Fault::folder_for_file());
        }
        let meta = meta(file.clone(), &status);
        if !want.reads(&meta) {
            return Ok(Some(File { meta, content: Bytes::new() }));
        }
        match self.content(file).await {
            Ok(content) => {
                Ok(Some(File { meta: ObjectMeta { size: content.len() as u64, ..meta }, content }))
            }
            // A purge can take the file, or just its block, at any step.
            Err(error) if is_absent(&error) || self.status(file).await?.is_none() => Ok(None),
            Err(error) => Err(fault(&error)),
        }
    }

    async fn status(&self, file: &Path) -> Result<Option<FileStatus>, Fault> {
        match self.client.get_file_info(&format!("/{file}")).await {
            Err(error) if is_absent(&error) => Ok(None),
            status => status.map(Some).map_err(|error| fault(&error)),
        }
    }

    async fn content(&self, file: &Path) -> hdfs_native::Result<Bytes> {
        let reader = self.client.read(&format!("/{file}")).await?;
        match reader.file_length() {
            0 => Ok(Bytes::new()),
            length => reader.read_range(0, length).await,
        }
    }

    async fn list(&self, folder: &Path) -> Result<ListResult, Fault> {
        let mut listing = backend::empty_listing();
        listing.common_prefixes = self.mounts.below(folder);
        match self.mounts.check(folder) {
            Err(_) if !listing.common_prefixes.is_empty() => return Ok(listing),
            checked => checked?,
        }
        let name = format!("/{folder}");
        let entries = match self.client.list_status(&name, false).await {
            Err(error) if is_absent(&error) => vec![],
            entries => entries.map_err(|error| fault(&error))?,
        };
        for entry in entries {
            if entry.path == name {
                return Err(Fault::file_for_folder());
            }
            let Some(Ok(name)) = entry.path.rsplit('/').next().map(PathPart::parse) else {
                continue;
            };
            let path = folder.clone().join(name);
            if entry.isdir {
                listing.common_prefixes.push(path);
            } else {
                listing.objects.push(meta(path, &entry));
            }
        }
        Ok(listing)
    }
}

fn meta(path: Path, status: &FileStatus) -> ObjectMeta {
    let modified =
        std::time::UNIX_EPOCH + std::time::Duration::from_millis(status.modification_time);
    backend::meta(path, status.length as u64, modified)
}

//! Local disks and mounts. `object_store`'s own client is not used, since it runs on tokio's
//! blocking pool and fails a listing over one odd entry.

use std::fs::{self, DirEntry, Metadata};
use std::io::{self, ErrorKind, Read};
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use async_trait::async_trait;
use object_store::path::{Path, PathPart};
use object_store::{ListResult, ObjectMeta};
use rustix::fs::{AtFlags, CWD, FileType, Mode, OFlags, ResolveFlags, StatxFlags, openat2, statx};
use rustix::io::Errno;

use super::backend::{self, Backend, File, MAX_FILE_SIZE, Want};
use super::fault::Fault;
use super::limit::Limit;
use super::pool;

#[derive(Debug)]
pub struct Local(pub Arc<Limit>);

impl Local {
    /// `None` if the path does not exist.
    async fn call<T: Send + 'static>(
        &self,
        path: &Path,
        call: impl FnOnce(Path) -> io::Result<T> + Send + 'static,
    ) -> Result<Option<T>, Fault> {
        let start = |ticket| {
            let path = path.clone();
            pool::run(move || {
                let _held_until_the_call_returns = ticket;
                call(path)
            })
        };
        match self
            .0
            .run_to_the_end(path, start)
            .await?
            .unwrap_or_else(|error| Err(io::Error::other(error)))
        {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            result => result.map(Some).map_err(|error| fault(&error)),
        }
    }
}

#[async_trait]
impl Backend for Local {
    async fn read(&self, file: &Path, want: Want) -> Result<Option<File>, Fault> {
        match open_from_cache(file) {
            Err(Errno::NOENT) => return Ok(None),
            Ok(opened)
                if want == Want::MetaOnly
                    && let Some(meta) = cached_meta(file, &opened) =>
            {
                return Ok(Some(File { meta, content: Default::default() }));
            }
            _ => {}
        }
        // The allocator keeps freed memory with the thread that took it. Taken on the pool's many
        // threads, a few large buffers at a time would add up to many.
        let room = if want == Want::LargeContent { MAX_FILE_SIZE as usize + 1 } else { 0 };
        let buffer = Vec::with_capacity(room);
        self.call(file, move |file| read(file, want, buffer)).await
    }

    async fn list(&self, folder: &Path) -> Result<ListResult, Fault> {
        let listing = self.call(folder, |folder| list(&folder)).await?;
        Ok(listing.unwrap_or_else(backend::empty_listing))
    }
}

/// Most calls look for a batch that is not there yet, or at the time of the last one. Linux can
/// answer those from its cache, with the promise not to block, which saves the trip to another thread.
fn open_from_cache(file: &Path) -> Result<OwnedFd, Errno> {
    let flags = OFlags::PATH | OFlags::CLOEXEC;
    openat2(CWD, format!("/{file}"), flags, Mode::empty(), ResolveFlags::CACHED)
}

fn cached_meta(file: &Path, opened: &OwnedFd) -> Option<ObjectMeta> {
    let flags = AtFlags::EMPTY_PATH | AtFlags::STATX_DONT_SYNC;
    let found = statx(opened, "", flags, StatxFlags::BASIC_STATS).ok()?;
    let age = Duration::new(found.stx_mtime.tv_sec.try_into().ok()?, found.stx_mtime.tv_nsec);
    let is_plain = FileType::from_raw_mode(found.stx_mode.into()).is_file();
    is_plain.then_some(backend::meta(file.clone(), found.stx_size, UNIX_EPOCH.checked_add(age)?))
}

fn read(path: Path, want: Want, mut content: Vec<u8>) -> io::Result<File> {
    let file = fs::File::open(format!("/{path}"))?;
    let metadata = file.metadata()?;
    if metadata.is_dir() {
        return Err(ErrorKind::IsADirectory.into());
    }
    let mut meta = meta(path, &metadata)?;
    if let Some(most) = want.most_bytes().filter(|_| want.reads(&meta)) {
        content.reserve_exact(meta.size as usize);
        // The size that a device or a growing file reports is no bound.
        file.take(most + 1).read_to_end(&mut content)?;
        meta.size = content.len() as u64;
    }
    Ok(File { meta, content: content.into() })
}

fn list(folder: &Path) -> io::Result<ListResult> {
    let mut listing = backend::empty_listing();
    for entry in fs::read_dir(format!("/{folder}"))? {
        let entry = entry?;
        let name = entry.file_name();
        // Spark writes no name that is not UTF-8 or holds a control character.
        let Some(name) = name.to_str().and_then(|name| PathPart::parse(name).ok()) else {
            continue;
        };
        match add(&mut listing, folder.clone().join(name), &entry) {
            // Purged since the folder was read.
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            result => result?,
        }
    }
    Ok(listing)
}

fn add(listing: &mut ListResult, path: Path, entry: &DirEntry) -> io::Result<()> {
    let kind = entry.file_type()?;
    // A folder is not examined, since it may be a hung mount.
    if kind.is_dir() {
        listing.common_prefixes.push(path);
        return Ok(());
    }
    match if kind.is_symlink() { fs::metadata(entry.path()) } else { entry.metadata() } {
        // Following it would find every checkpoint again, under another name.
        Ok(metadata) if metadata.is_dir() && leads_back_up(&entry.path()) => {}
        Ok(metadata) if metadata.is_dir() => listing.common_prefixes.push(path),
        Ok(metadata) => listing.objects.push(meta(path, &metadata)?),
        // One bad link must not hide its neighbours; whoever follows it gets the error.
        Err(error) if kind.is_symlink() && error.kind() != ErrorKind::NotFound => {
            listing.common_prefixes.push(path);
        }
        Err(error) => return Err(error),
    }
    Ok(())
}

/// Whether a link's target is one of the folders that the link lies in.
fn leads_back_up(link: &std::path::Path) -> bool {
    let (folder, target) = (link.parent().map(fs::canonicalize), fs::canonicalize(link));
    matches!((folder, target), (Some(Ok(folder)), Ok(target)) if folder.starts_with(&target))
}

fn meta(path: Path, metadata: &Metadata) -> io::Result<ObjectMeta> {
    Ok(backend::meta(path, metadata.len(), metadata.modified()?))
}

fn fault(error: &io::Error) -> Fault {
    match error.kind() {
        ErrorKind::PermissionDenied => Fault::denied(
            "permission denied",
            "Give this daemon's user read access to the checkpoint's files and folders, and \
             execute access to every folder on the way",
        ),
        ErrorKind::NotADirectory => Fault::file_for_folder(),
        ErrorKind::IsADirectory => Fault::folder_for_file(),
        _ if Errno::from_io_error(error) == Some(Errno::LOOP) => {
            Fault::misshapen("its symbolic links form a loop")
        }
        _ => Fault::unavailable(error.to_string(), "Check the disk or the mount"),
    }
}

#[cfg(test)]
mod tests {
    use std::ffi::OsStr;
    use std::os::unix::ffi::OsStrExt;
    use std::os::unix::fs::symlink;

    use super::*;
    use crate::store::testing::{folder, local_store};

    #[tokio::test]
    async fn odd_entries_do_not_fail_a_listing() {
        let dir = tempfile::tempdir().unwrap();
        for name in [&b"7"[..], b"a#1", b"line\nbreak", b"\xff"] {
            fs::write(dir.path().join(OsStr::from_bytes(name)), "v1").unwrap();
        }
        fs::create_dir(dir.path().join("job")).unwrap();
        let links = [("broken", "nowhere"), ("loop", "loop"), ("8", "7"), ("alias", "job")];
        for (link, target) in links.into_iter().chain([("here", "."), ("up", "..")]) {
            symlink(target, dir.path().join(link)).unwrap();
        }
        let listing = local_store().list(&folder(&dir)).await.unwrap();
        let mut files: Vec<_> =
            listing.objects.iter().filter_map(|file| file.location.filename()).collect();
        let mut folders: Vec<_> =
            listing.common_prefixes.iter().filter_map(Path::filename).collect();
        files.sort();
        folders.sort();
        assert_eq!((files, folders), (vec!["7", "8", "a#1"], vec!["alias", "job", "loop"]));
    }

    #[tokio::test]
    async fn only_what_is_absent_looks_absent() {
        let dir = tempfile::tempdir().unwrap();
        fs::write(dir.path().join("file"), "").unwrap();
        let (store, root) = (local_store(), folder(&dir));

        let absent = root.child("absent");
        for _from_the_disk_then_the_cache in 0..2 {
            assert!(store.read(&absent, Want::Content).await.unwrap().is_none());
        }
        fs::write(dir.path().join("absent"), "").unwrap();
        assert!(store.read(&absent, Want::MetaOnly).await.unwrap().is_some());
        fs::remove_file(dir.path().join("absent")).unwrap();
        assert_eq!(store.list(&absent).await.unwrap().objects, []);

        let error = store.read(&root, Want::Content).await.err().unwrap();
        assert!(error.what.ends_with("it is a folder, not a file"));
        let error = store.list(&root.child("file")).await.unwrap_err();
        assert!(error.what.ends_with("a file stands where a folder should be"));
    }

    #[tokio::test]
    async fn a_huge_file_shows_its_size_and_is_not_read() {
        let file = tempfile::NamedTempFile::new().unwrap();
        file.as_file().set_len(1 << 36).unwrap();
        let found = local_store().read(&folder(&file), Want::Content).await.unwrap().unwrap();
        assert_eq!((found.meta.size, found.content.len()), (1 << 36, 0));
    }
}

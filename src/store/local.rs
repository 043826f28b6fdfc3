//! Local disks and mounts.
//!
//! `object_store`'s own client runs on tokio's shared blocking pool, which a hung mount would fill
//! and which the runtime waits for at exit. Here each call has a thread of its own.

use std::fs::{self, DirEntry, Metadata};
use std::io::{self, ErrorKind, Read};

use async_trait::async_trait;
use object_store::path::{Path, PathPart};
use object_store::{ListResult, ObjectMeta};

use super::backend::{self, Backend, File, MAX_FILE_SIZE, Want, on_own_thread};
use super::fault::Fault;

#[derive(Debug)]
pub struct Local;

#[async_trait]
impl Backend for Local {
    async fn read(&self, file: &Path, want: Want) -> Result<Option<File>, Fault> {
        let file = file.clone();
        match on_own_thread(move || read(file, want)).await {
            Ok(file) => file.map(Some),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(fault(&error)),
        }
    }

    async fn list(&self, folder: &Path) -> Result<ListResult, Fault> {
        let folder = folder.clone();
        match on_own_thread(move || list(&folder)).await {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(backend::empty_listing()),
            listing => listing.map_err(|error| fault(&error)),
        }
    }

    fn can_cancel(&self) -> bool {
        false
    }
}

fn read(path: Path, want: Want) -> io::Result<Result<File, Fault>> {
    let file = fs::File::open(format!("/{path}"))?;
    let metadata = file.metadata()?;
    if metadata.is_dir() {
        return Err(ErrorKind::IsADirectory.into());
    }
    let mut meta = meta(path, &metadata)?;
    let mut content = Vec::new();
    if want == Want::Content {
        if meta.size <= MAX_FILE_SIZE {
            file.take(MAX_FILE_SIZE + 1).read_to_end(&mut content)?;
            meta.size = content.len() as u64;
        }
        if let Err(fault) = backend::check_size(meta.size) {
            return Ok(Err(fault));
        }
    }
    Ok(Ok(File { meta, content: content.into() }))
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
        _ => Fault::unavailable(error.to_string(), "Check the disk or the mount"),
    }
}

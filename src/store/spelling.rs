//! Splits a `checkpointLocation`, as Hadoop reads it, into a file system and a path.
//!
//! Hadoop's paths are not URLs: `%20` is three characters, and `?` and `#` are ordinary ones.

use derive_more::Display;

use super::cloud::Bucket;
use super::unsupported::{self, SUPPORTED};
use crate::problem::Problem;
use crate::text::is_made_of;

/// One bucket, container, name service or disk, whichever scheme named it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Display)]
pub enum FileSystem {
    #[display("")]
    Local,
    Cloud(Bucket),
    /// An empty `authority` stands for `fs.defaultFS`.
    #[display("{}://{authority}", if *view { "viewfs" } else { "hdfs" })]
    Hdfs {
        view: bool,
        authority: String,
    },
    /// Databricks volumes. A path starts with `Volumes`, and does not say which workspace it is in.
    #[display("dbfs:")]
    Databricks,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display)]
pub enum Kind {
    #[display("local")]
    Local,
    S3,
    #[display("GCS")]
    Gcs,
    Azure,
    #[display("HDFS")]
    Hdfs,
    Databricks,
}

impl Kind {
    pub fn of_scheme(scheme: &str) -> Option<Self> {
        match scheme.to_ascii_lowercase().as_str() {
            "file" => Some(Self::Local),
            "s3" | "s3a" | "s3n" => Some(Self::S3),
            "gs" => Some(Self::Gcs),
            "abfs" | "abfss" | "wasb" | "wasbs" => Some(Self::Azure),
            "hdfs" | "viewfs" => Some(Self::Hdfs),
            "dbfs" => Some(Self::Databricks),
            _ => None,
        }
    }
}

impl FileSystem {
    pub fn kind(&self) -> Kind {
        match self {
            Self::Local => Kind::Local,
            Self::Cloud(Bucket::S3(_)) => Kind::S3,
            Self::Cloud(Bucket::Gcs(_)) => Kind::Gcs,
            Self::Cloud(Bucket::Azure { .. }) => Kind::Azure,
            Self::Hdfs { .. } => Kind::Hdfs,
            Self::Databricks => Kind::Databricks,
        }
    }
}

/// The path is returned as written, and is relative only on the local disk.
///
/// No error quotes more than the scheme, since a malformed URL may hold a key anywhere.
pub fn split(text: &str) -> Result<(FileSystem, &str), Problem> {
    if text.trim().is_empty() {
        return Err(Problem::configuration("the location is empty", SUPPORTED));
    }
    if text.chars().any(|c| c.is_ascii_control()) {
        return Err(Problem::configuration(
            "the location holds a control character",
            "Remove it; a line break at the end is the usual one",
        ));
    }
    let Some((scheme, rest)) = split_scheme(text) else {
        let path = bare_path(text)?;
        return Ok((
            if is_volume(path) { FileSystem::Databricks } else { FileSystem::Local },
            path,
        ));
    };
    let scheme = scheme.to_ascii_lowercase();
    let kind = Kind::of_scheme(&scheme).ok_or_else(|| unsupported::scheme(&scheme))?;
    let (authority, path) = match rest.strip_prefix("//") {
        Some(rest) => rest.split_at(rest.find('/').unwrap_or(rest.len())),
        None => ("", rest),
    };
    if holds_credentials(kind, authority, rest) {
        return Err(Problem::configuration(
            format!("the {scheme}:// location holds a user name, key or token"),
            "Take it out of the URL, and set it in the environment or in a [stores.NAME] table",
        ));
    }
    Ok((file_system(kind, &scheme, authority)?, path))
}

/// Whether a bare path is a Databricks volume's. It is local instead if its first folder under
/// `/Volumes` is on this machine, as on a Mac or inside Databricks.
fn is_volume(path: &str) -> bool {
    let mut names = path.split('/').filter(|name| !matches!(*name, "" | "."));
    if !path.starts_with('/') || names.next() != Some("Volumes") {
        return false;
    }
    let first = names.next().filter(|name| !name.contains(['*', '?', '[', '{', '\\']));
    let folder = std::path::Path::new("/Volumes").join(first.unwrap_or_default());
    folder.symlink_metadata().is_err_and(|error| error.kind() == std::io::ErrorKind::NotFound)
}

fn split_scheme(text: &str) -> Option<(&str, &str)> {
    let (scheme, rest) = text.split_once(':')?;
    let is_scheme = scheme.starts_with(|c: char| c.is_ascii_alphabetic())
        && is_made_of(scheme, "+-.")
        && rest.starts_with('/');
    is_scheme.then_some((scheme, rest))
}

fn bare_path(text: &str) -> Result<&str, Problem> {
    let (what, next) = if text.contains("://") {
        ("the location has something before its scheme", "Remove any quote or space in front")
    } else if text == "~" || text.starts_with("~/") {
        ("the location starts with ~, which only a shell expands", "Write the home folder in full")
    } else if text.split_once(':').is_some_and(|(scheme, _)| Kind::of_scheme(scheme).is_some()) {
        ("the location has no slash after its scheme", SUPPORTED)
    } else {
        return Ok(text);
    };
    Err(Problem::configuration(what, next))
}

fn holds_credentials(kind: Kind, authority: &str, rest: &str) -> bool {
    // A secret key may hold a slash, which puts its `@` in what looks like the path.
    let has_password = authority.rsplit_once(':').is_some_and(|(_, port)| {
        rest.contains('@') && (kind != Kind::Hdfs || port.parse::<u16>().is_err())
    });
    let has_user = kind != Kind::Azure && authority.contains('@');
    let has_query = rest.split('?').skip(1).any(|query| {
        let query = query.to_ascii_lowercase();
        ["sig=", "signature=", "token=", "credential="].iter().any(|key| query.contains(key))
    });
    has_password || has_user || has_query
}

fn file_system(kind: Kind, scheme: &str, authority: &str) -> Result<FileSystem, Problem> {
    let name = authority.to_owned();
    let is_bucket = !name.is_empty() && is_made_of(&name, "-._");
    let (found, form) = match kind {
        Kind::Local => (matches!(authority, "" | "localhost").then_some(FileSystem::Local), ""),
        Kind::S3 => (is_bucket.then_some(FileSystem::Cloud(Bucket::S3(name))), "BUCKET"),
        Kind::Gcs => (is_bucket.then_some(FileSystem::Cloud(Bucket::Gcs(name))), "BUCKET"),
        Kind::Azure if authority.is_empty() => return Err(unsupported::default_container(scheme)),
        Kind::Azure if scheme.starts_with("wasb") => {
            (azure(authority), "CONTAINER@ACCOUNT.blob.core.windows.net")
        }
        Kind::Azure => (azure(authority), "CONTAINER@ACCOUNT.dfs.core.windows.net"),
        Kind::Databricks => (
            authority.is_empty().then_some(FileSystem::Databricks),
            "/Volumes/CATALOG/SCHEMA/VOLUME",
        ),
        Kind::Hdfs => (
            is_host_and_port(authority)
                .then_some(FileSystem::Hdfs { view: scheme == "viewfs", authority: name }),
            "NAME[:PORT]",
        ),
    };
    found.ok_or_else(|| {
        Problem::configuration(
            format!("the {scheme}:// location does not start as such a URL must"),
            format!("Write {scheme}://{form}/PATH, with any wildcards in PATH only"),
        )
    })
}

fn azure(authority: &str) -> Option<FileSystem> {
    let (container, host) = authority.split_once('@')?;
    let host = azure_host(host)?;
    (!container.is_empty() && is_made_of(container, "-_$"))
        .then(|| FileSystem::Cloud(Bucket::Azure { container: container.to_owned(), host }))
}

/// The `dfs` form of an account's `dfs` or `blob` host name, in any of Azure's clouds.
pub fn azure_host(host: &str) -> Option<String> {
    let host = host.to_ascii_lowercase().replacen(".blob.", ".dfs.", 1);
    (is_made_of(&host, "-.") && !host.starts_with('.') && host.contains(".dfs.")).then_some(host)
}

pub fn is_host_and_port(authority: &str) -> bool {
    let host = match authority.rsplit_once(':') {
        Some((host, port)) if !host.is_empty() && port.parse::<u16>().is_ok() => host,
        _ => authority,
    };
    let ipv6 = host.strip_prefix('[').and_then(|host| host.strip_suffix(']'));
    is_made_of(host, "-._") || ipv6.is_some_and(|ip| ip.parse::<std::net::Ipv6Addr>().is_ok())
}

//! What the fuzzer in `fuzz/` calls: our own parsers, and what must hold for all that they accept.
//!
//! A target reaches no network and runs no program. It writes only the scratch file that it is given.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::{Duration, SystemTime};

use crate::checkpoint::{Source, format};
use crate::config::parse_duration;
use crate::group::Mark;
use crate::kafka::security::ClientSettings;
use crate::listener::Snapshot;
use crate::offsets::is_topic_name;
use crate::secret::Secret;
use crate::store::{Exclusions, Location, Pattern};

/// Takes the input and the path of a scratch file. Gives whether the parser accepted the input, and
/// panics on a fault.
pub type Target = fn(&[u8], &Path) -> bool;

/// Each has a folder of that name in `fuzz/seeds/`.
pub const TARGETS: [(&str, Target); 6] = [
    ("offsets", offsets),
    ("mark", mark),
    ("properties", properties),
    ("jks", jks),
    ("events", events),
    ("locations", locations),
];

/// Any of a checkpoint's files.
fn offsets(input: &[u8], _: &Path) -> bool {
    let initial = |offset| vec![Source { name: "0".into(), offset }];
    let read = [
        format::offsets_file(input).map(|file| file.sources),
        format::initial_offsets(input).map(initial),
        format::query_id(input).map(|_| Vec::new()),
    ];
    read.iter().flatten().for_each(|sources| check_sources(sources));
    read.iter().any(Result::is_ok)
}

fn check_sources(sources: &[Source]) {
    for (partition, offset) in sources.iter().filter_map(|source| source.offset.kafka()).flatten() {
        assert!(is_topic_name(&partition.topic) && partition.index >= 0 && *offset >= 0);
    }
}

fn mark(input: &[u8], _: &Path) -> bool {
    let Some(mark) = Mark::decode(&String::from_utf8_lossy(input)) else { return false };
    let written = mark.to_string();
    assert!(written.len() <= 126, "Burrow would lose {written}");
    let read = Mark::decode(&written).expect("what is written can be read");
    assert_eq!(
        (read.query, read.batch, read.stored.is_some()),
        (mark.query, mark.batch, mark.stored.is_some())
    );
    true
}

/// A properties file, with `sasl.jaas.config` in it.
fn properties(input: &[u8], scratch: &Path) -> bool {
    if may_name_an_absolute_path(&String::from_utf8_lossy(input)) {
        return false;
    }
    std::fs::write(scratch, input).expect("the scratch file can be written");
    ClientSettings::resolve(Some("127.0.0.1:1"), Some(scratch), &BTreeMap::new()).is_ok()
}

/// Some keys name a file to read, which must not be any file of this machine. The slashes of a
/// URL and of a comment are harmless.
fn may_name_an_absolute_path(text: &str) -> bool {
    let text = text.to_lowercase().replace("://", "").replace("/*", "").replace("*/", "");
    ["/", "2f", "57"].iter().any(|slash_or_its_escape| text.contains(slash_or_its_escape))
}

/// A key store, read as a trust store without its password and as a key store with it.
fn jks(input: &[u8], scratch: &Path) -> bool {
    const MAGIC: [u8; 4] = [0xfe, 0xed, 0xfe, 0xed];
    // Without the magic number, the time would go to OpenSSL's parsers of other formats.
    if !input.starts_with(&MAGIC) {
        return false;
    }
    std::fs::write(scratch, input).expect("the scratch file can be written");
    let scratch = scratch.to_string_lossy();
    let opens = |keys: &[(&str, &str)]| {
        let keys = keys.iter().chain(&[("security.protocol", "SSL")]);
        let keys = keys.map(|(key, value)| (key.to_string(), Secret::new(*value))).collect();
        ClientSettings::resolve(Some("127.0.0.1:1"), None, &keys).is_ok()
    };
    opens(&[("ssl.truststore.location", &scratch)])
        | opens(&[("ssl.keystore.location", &scratch), ("ssl.key.password", "changeit")])
}

fn events(input: &[u8], _: &Path) -> bool {
    let now = SystemTime::UNIX_EPOCH + Duration::from_secs(1_800_000_000);
    let Ok(snapshot) = Snapshot::parse(input, now) else { return false };
    check_sources(snapshot.finished.as_ref().map_or(&[], |batch| &batch.sources));
    assert_eq!(snapshot.updated_with(snapshot.clone()), snapshot, "a repeat changes nothing");
    true
}

/// The text of a flag: a location, a glob, an exclusion or a duration.
fn locations(input: &[u8], _: &Path) -> bool {
    let Ok(text) = std::str::from_utf8(input) else { return false };
    if let Ok(location) = Location::parse(text) {
        assert!(location.contains(&location.child("offsets")));
        // `file:/Volumes/x` is shown without its scheme, and that form may name a Databricks volume.
        let is_volume = location.local_path().is_some_and(|path| path.starts_with("/Volumes"));
        if !is_volume && let Ok(again) = Location::parse(&location.to_string()) {
            assert_eq!(again, location, "a location is shown as another");
        }
    }
    let is_exclusion = Exclusions::try_from(vec![text.to_owned()]).is_ok();
    Pattern::parse(text).is_ok() | is_exclusion | parse_duration(text).is_ok()
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    /// A seed whose name starts with `refused` once made a parser fail.
    #[test]
    fn every_target_gives_the_right_verdict_on_its_seeds() {
        let scratch = tempfile::NamedTempFile::new().unwrap();
        for (name, target) in TARGETS {
            let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("fuzz/seeds").join(name);
            let seeds: Vec<_> = fs::read_dir(folder).unwrap().map(Result::unwrap).collect();
            assert!(!seeds.is_empty(), "{name}");
            for seed in seeds {
                let is_sound = !seed.file_name().to_string_lossy().starts_with("refused");
                let is_accepted = target(&fs::read(seed.path()).unwrap(), scratch.path());
                assert_eq!(is_accepted, is_sound, "{}", seed.path().display());
            }
        }
    }
}

//! Pure parsers for the three kinds of file that hold a query's position.

use std::collections::HashSet;
use std::time::{Duration, SystemTime};

use serde::Deserialize;

pub use super::source_offset::is_digits;
use super::{Damage, Source, SourceOffset};

const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";
/// Names and ids are kept in memory and shown in messages.
const LONGEST_NAME: usize = 1_000;

/// `offsets/N`: where batch N ends.
#[derive(Clone, Debug, PartialEq)]
pub struct OffsetsFile {
    /// Version 1 has a line for every source in every batch; version 2 leaves some out.
    pub lists_every_source: bool,
    pub planned_at: Option<SystemTime>,
    pub watermark: Option<SystemTime>,
    /// Continuous mode leaves the second line empty.
    pub is_continuous: bool,
    pub sources: Vec<Source>,
}

pub fn offsets_file(bytes: &[u8]) -> Result<OffsetsFile, Damage> {
    let mut lines = text(bytes)?.lines();
    let named = match version(lines.next().unwrap_or_default())? {
        "1" => false,
        "2" => true,
        other => return Err(Damage::UnknownVersion(other.into())),
    };
    let metadata = lines.next().unwrap_or_default();
    let ([planned_at, watermark], is_continuous) = (batch_times(metadata), metadata.is_empty());
    let (mut sources, mut names) = (Vec::new(), HashSet::new());
    for (index, line) in lines.enumerate() {
        let on_line = |damage| match damage {
            Damage::Cut(why) => Damage::Cut(format!("on line {}, {why}", index + 3)),
            other => Damage::Invalid(format!("on line {}, {other}", index + 3)),
        };
        let source = if named {
            named_source(line, &mut names)
        } else {
            SourceOffset::parse(line).map(|offset| Source { name: index.to_string(), offset })
        };
        source.map_err(on_line)?.add_to(&mut sources)?;
    }
    if sources.is_empty() {
        return Err(Damage::Cut("it ends before the first source's line".into()));
    }
    sources.shrink_to_fit();
    Ok(OffsetsFile { lists_every_source: !named, planned_at, watermark, is_continuous, sources })
}

fn named_source<'a>(line: &'a str, taken: &mut HashSet<&'a str>) -> Result<Source, Damage> {
    let pair =
        line.split_once(':').filter(|(name, value)| !value.is_empty() && !name.contains('{'));
    let (name, value) = pair.ok_or_else(|| Damage::Cut("there is no name:offset pair".into()))?;
    if !taken.insert(short("a source's name", name)?) {
        return Err(Damage::Invalid(format!("source {name} is listed twice")));
    }
    Ok(Source { name: name.into(), offset: SourceOffset::parse(value)? })
}

fn short<'a>(what: &str, name: &'a str) -> Result<&'a str, Damage> {
    if name.len() > LONGEST_NAME {
        return Err(Damage::Invalid(format!("{what} is over the limit of {LONGEST_NAME} bytes")));
    }
    Ok(name)
}

/// `sources/<name>/0`. Kafka's file has one byte of padding, then (after Spark 2.1.0) a version line.
pub fn initial_offsets(bytes: &[u8]) -> Result<SourceOffset, Damage> {
    let bytes = bytes.strip_prefix(BYTE_ORDER_MARK).unwrap_or(bytes);
    if let [b'v', b'0'..=b'9', ..] = bytes {
        // Another source's own log, unless an editor dropped the padding.
        let body = text(bytes).ok().and_then(|text| text.split_once('\n'));
        let offset = body.and_then(|(_, body)| SourceOffset::parse(body).ok());
        return Ok(offset.unwrap_or(SourceOffset::Other));
    }
    let content = text(bytes.get(1..).unwrap_or_default())?;
    if !content.starts_with('v') {
        return SourceOffset::parse(content);
    }
    let no_offsets = || Damage::Cut("it ends before the offsets".into());
    let (first, body) = content.split_once('\n').ok_or_else(no_offsets)?;
    match version(first)? {
        "1" => SourceOffset::parse(body),
        other => Err(Damage::UnknownVersion(other.into())),
    }
}

/// `metadata`: the query's id.
pub fn query_id(bytes: &[u8]) -> Result<String, Damage> {
    #[derive(Deserialize)]
    struct Metadata {
        id: String,
    }
    match serde_json::from_str::<Metadata>(text(bytes)?) {
        Ok(metadata) => short("the query's id", &metadata.id).map(Into::into),
        Err(error) if error.is_eof() => Err(Damage::Cut("its JSON does not end".into())),
        Err(_) => Err(Damage::Invalid(r#"the file is not JSON of the form {"id":"..."}"#.into())),
    }
}

/// The batch that a file in `offsets/` or `commits/` stands for; temporary files have none.
pub fn batch_id(name: &str) -> Option<u64> {
    let is_plain = is_digits(name) && (name == "0" || !name.starts_with('0'));
    name.parse::<i64>().ok().filter(|_| is_plain).map(i64::unsigned_abs)
}

/// Without what an editor adds: a byte order mark and blank space at the end.
fn text(bytes: &[u8]) -> Result<&str, Damage> {
    let bytes = bytes.strip_prefix(BYTE_ORDER_MARK).unwrap_or(bytes);
    match std::str::from_utf8(bytes).map(str::trim_end) {
        Ok("") => Err(Damage::Empty),
        // Zeros are what a crash leaves in place of lost blocks, and half of UTF-16.
        Ok(text) if !text.contains('\0') => Ok(text),
        _ => Err(Damage::NotText),
    }
}

fn version(line: &str) -> Result<&str, Damage> {
    let number = line.trim_end().strip_prefix('v');
    number.filter(|number| is_digits(number) && number.len() < 10).ok_or(Damage::NoVersion)
}

/// The batch's timestamp and its watermark. The line is optional and only informs, so no fault in
/// it may block the offsets.
fn batch_times(line: &str) -> [Option<SystemTime>; 2] {
    #[derive(Default, Deserialize)]
    #[serde(default, rename_all = "camelCase")]
    struct Metadata {
        batch_timestamp_ms: i64,
        batch_watermark_ms: i64,
    }
    const YEAR_9999_MS: i64 = 253_370_764_800_000;
    let line = serde_json::from_str::<Metadata>(line).unwrap_or_default();
    // A watermark comes from the data, and one past that year is all the more worth a warning.
    [line.batch_timestamp_ms, line.batch_watermark_ms.min(YEAR_9999_MS - 1)].map(|millis| {
        let time = || SystemTime::UNIX_EPOCH + Duration::from_millis(millis.unsigned_abs());
        (1..YEAR_9999_MS).contains(&millis).then(time)
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::offsets::{Offsets, Partition, by_topic, of};

    fn sources(text: &str) -> Vec<(String, SourceOffset)> {
        let file = offsets_file(text.as_bytes()).unwrap();
        file.sources.into_iter().map(|source| (source.name, source.offset)).collect()
    }

    fn orders(offset: i64) -> SourceOffset {
        SourceOffset::Kafka(of(&[("orders", 0, offset)]))
    }

    #[test]
    fn version_1_numbers_its_sources_after_a_metadata_line_that_may_be_empty_or_broken() {
        for metadata in ["", "{}", "not json", r#"{"batchTimestampMs":"x"}"#] {
            assert_eq!(
                sources(&format!("v1\n{metadata}\n7\n-\n{{\"orders\":{{\"0\":4}}}}")),
                [
                    ("0".into(), SourceOffset::Other),
                    ("1".into(), SourceOffset::None),
                    ("2".into(), orders(4))
                ]
            );
        }
    }

    #[test]
    fn version_2_names_its_sources() {
        assert_eq!(
            sources("v2\n{}\nsales:{\"orders\":{\"0\":4}}\n7:-"),
            [("sales".into(), orders(4)), ("7".into(), SourceOffset::None)]
        );
    }

    #[test]
    fn the_batch_timestamp_is_the_planning_time() {
        let file = offsets_file(b"v1\n{\"batchTimestampMs\":1500,\"conf\":{\"a\":1}}\n3").unwrap();
        assert_eq!(file.planned_at, Some(SystemTime::UNIX_EPOCH + Duration::from_millis(1500)));
    }

    #[test]
    fn damaged_offsets_files_are_refused_with_the_cause() {
        for (bytes, cause) in [
            (&b""[..], "is empty"),
            (b"v1\n{}\n\xff", "not UTF-8"),
            (b"v1\n{}\n\0\0\0\0", "not UTF-8"),
            (b"{}\n3", "not a version"),
            (b"v3\n{}\n3", "version 3 is unknown"),
            (b"v1\n{\"batchW", "cut short"),
            (b"v2\n{}\nsal", "cut short: on line 3"),
            (b"v2\n{}\na:1\na:2", "on line 4, source a is listed twice"),
        ] {
            let message = offsets_file(bytes).unwrap_err().to_string();
            assert!(message.contains(cause), "{bytes:?}: {message}");
        }
    }

    #[test]
    fn an_overlong_name_or_id_is_refused_without_being_quoted() {
        let long = "x".repeat(LONGEST_NAME + 1);
        let name = offsets_file(format!("v2\n{{}}\n{long}:1").as_bytes()).unwrap_err();
        assert_eq!(name.to_string(), "on line 3, a source's name is over the limit of 1000 bytes");
        let id = query_id(format!(r#"{{"id":"{long}"}}"#).as_bytes()).unwrap_err();
        assert_eq!(id.to_string(), "the query's id is over the limit of 1000 bytes");
    }

    #[test]
    fn initial_offsets_are_read_in_every_layout() {
        for prefix in [&b"\0v1\n"[..], b"\xef\xbb\xbf\0v1\r\n", b"v1\n", b"\x90", b"v", b"{"] {
            let bytes = [prefix, br#"{"orders":{"0":7}}"#].concat();
            assert_eq!(initial_offsets(&bytes), Ok(orders(7)), "{prefix:?}");
        }
        assert_eq!(initial_offsets(b"v1\n1700000000"), Ok(SourceOffset::Other));
        assert_eq!(initial_offsets(b"v1\n{\"path\":1}\n{\"path\":2}"), Ok(SourceOffset::Other));
        assert_eq!(initial_offsets(b"\0v1\n{}"), Ok(SourceOffset::None));
        assert_eq!(initial_offsets(b"0v9\n{}"), Err(Damage::UnknownVersion("9".into())));
        assert_eq!(initial_offsets(b""), Err(Damage::Empty));
    }

    #[test]
    fn only_plain_numbers_name_batches() {
        assert_eq!(batch_id("0"), Some(0));
        assert_eq!(batch_id("100"), Some(100));
        for name in [".7.crc", ".7.uuid.tmp", "7.bak", "+7", "-7", "007", "", "9223372036854775808"]
        {
            assert_eq!(batch_id(name), None, "{name}");
        }
    }

    fn any_offsets() -> impl Strategy<Value = Offsets> {
        let partition = ("[a-zA-Z0-9._-]{1,12}", 0..=i32::MAX)
            .prop_map(|(topic, index)| Partition::new(topic, index));
        prop::collection::btree_map(partition, 0..=i64::MAX, 1..6).prop_map(Offsets::from_iter)
    }

    fn written(offsets: &Offsets, named: bool) -> String {
        let (version, name) = if named { (2, "in:") } else { (1, "") };
        let json = serde_json::to_string(&by_topic(offsets)).unwrap();
        format!("v{version}\n{{\"batchTimestampMs\":5}}\n{name}{json}")
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn a_copy_from_an_editor_reads_as_written(
            offsets in any_offsets(),
            named: bool,
            start in "\u{feff}?",
            newline in "\r?\n",
            end in "(\r?\n){0,2}",
        ) {
            let copy = format!("{start}{}{end}", written(&offsets, named).replace('\n', &newline));
            let file = offsets_file(copy.as_bytes()).unwrap();
            prop_assert_eq!(file.sources.len(), 1);
            prop_assert_eq!(file.sources[0].offset.kafka(), Some(&offsets));
        }

        #[test]
        fn a_file_cut_anywhere_is_refused(offsets in any_offsets(), named: bool) {
            let whole = written(&offsets, named);
            for length in 0..whole.len() {
                prop_assert!(offsets_file(&whole.as_bytes()[..length]).is_err(), "at {}", length);
            }
        }

        #[test]
        fn a_changed_byte_never_gives_a_panic_or_a_negative_offset(
            offsets in any_offsets(),
            at: prop::sample::Index,
            byte: u8,
        ) {
            let mut bytes = written(&offsets, false).into_bytes();
            *at.get_mut(&mut bytes) = byte;
            let sources = offsets_file(&bytes).map(|file| file.sources).unwrap_or_default();
            let mut read = sources.iter().filter_map(|source| source.offset.kafka()).flatten();
            prop_assert!(read.all(|(partition, offset)| partition.index >= 0 && *offset >= 0));
        }
    }
}

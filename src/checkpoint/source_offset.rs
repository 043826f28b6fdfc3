//! One source's line: a Kafka position, or something else that is left alone.

use std::collections::BTreeSet;
use std::fmt;
use std::ops::ControlFlow::{self, Break, Continue};
use std::sync::Arc;

use serde::de::{Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::{Damage, Source};
use crate::offsets::{Offsets, Partition, is_topic_name};

/// Far above real use. Without these limits, one file could take the time and memory of all queries.
const MOST_SOURCES: usize = 1_000;
const MOST_PARTITIONS: usize = 100_000;

#[derive(Clone, Debug, PartialEq, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum SourceOffset {
    /// The source has no offset yet, or subscribes to no partition.
    None,
    /// Has Kafka's shape. Only the cluster can tell whether these topics are its own.
    Kafka(Offsets),
    Other,
}

impl SourceOffset {
    pub fn kafka(&self) -> Option<&Offsets> {
        match self {
            Self::Kafka(offsets) => Some(offsets),
            Self::None | Self::Other => None,
        }
    }

    pub fn parse(line: &str) -> Result<Self, Damage> {
        let line = line.trim();
        if line == "-" {
            return Ok(Self::None);
        }
        if !line.starts_with('{') {
            return Ok(Self::Other);
        }
        match serde_json::from_str::<IgnoredAny>(line) {
            Ok(_) => of_json(line),
            Err(error) if error.is_eof() => Err(Damage::Cut("its JSON does not end".into())),
            Err(error) => {
                Err(Damage::Invalid(format!("its JSON breaks at column {}", error.column())))
            }
        }
    }
}

impl Source {
    /// Adds it to the other sources of its batch, unless that takes them past a limit.
    pub fn add_to(self, batch: &mut Vec<Self>) -> Result<(), Damage> {
        if batch.len() >= MOST_SOURCES {
            return Err(Damage::Invalid(format!("it is over the limit of {MOST_SOURCES} sources")));
        }
        let all = batch.iter().chain([&self]).filter_map(|source| source.offset.kafka());
        if all.map(|offsets| offsets.len()).sum::<usize>() > MOST_PARTITIONS {
            return Err(too_many_partitions());
        }
        batch.push(self);
        Ok(())
    }
}

fn too_many_partitions() -> Damage {
    Damage::Invalid(format!("it is over the limit of {MOST_PARTITIONS} partitions"))
}

/// Tells Kafka's line from others by its shape.
///
/// Loose about the numbers on purpose: a bad one must be an error, not "some other source".
fn of_json(json: &str) -> Result<SourceOffset, Damage> {
    let is_number = |text: &str| text.starts_with(|c: char| c == '-' || c.is_ascii_digit());
    let is_integer = |text: &str| is_digits(text.strip_prefix('-').unwrap_or(text));
    let (mut topics, mut partitions) = (0, 0);
    let (mut has_number, mut has_odd_name) = (false, false);
    let walk = each_entry(json, |topic, entries| {
        topics += 1;
        has_odd_name |= !is_topic_name(topic);
        each_entry(entries, |key, value| {
            partitions += 1;
            has_number |= is_number(value);
            if has_odd_name || !is_integer(key) {
                Break(Ok(SourceOffset::Other))
            } else if has_number && partitions > MOST_PARTITIONS {
                Break(Err(too_many_partitions()))
            } else {
                Continue(())
            }
        })
        .unwrap_or(Break(Ok(SourceOffset::Other)))
    });
    match walk {
        Some(Break(outcome)) => outcome,
        Some(Continue(())) if partitions == 0 => Ok(SourceOffset::None),
        Some(Continue(())) if has_odd_name || !has_number => Ok(SourceOffset::Other),
        Some(Continue(())) if topics > MOST_PARTITIONS => Err(too_many_partitions()),
        Some(Continue(())) => offsets(json).map(SourceOffset::Kafka),
        None => Ok(SourceOffset::Other),
    }
}

/// For a line that has Kafka's shape.
fn offsets(json: &str) -> Result<Offsets, Damage> {
    let mut offsets = Offsets::default();
    let mut seen = BTreeSet::new();
    let walk = each_entry(json, |topic, entries| {
        let name = Arc::<str>::from(topic);
        if !seen.insert(name.clone()) {
            return Break(format!("topic {topic} is listed twice"));
        }
        each_entry(entries, |key, value| match add(&mut offsets, &name, key, value) {
            Ok(()) => Continue(()),
            Err(why) => Break(format!("partition {topic}-{key:.20} {why}")),
        })
        .unwrap_or(Continue(()))
    });
    match walk {
        Some(Break(why)) => Err(Damage::Invalid(why)),
        _ => Ok(offsets),
    }
}

fn add(offsets: &mut Offsets, topic: &Arc<str>, key: &str, value: &str) -> Result<(), String> {
    let index = key.parse().ok().filter(|index| *index >= 0);
    let index = index.ok_or("has a number that Kafka does not allow")?;
    let offset = offset(value).map_err(|why| format!("has offset {value:.40}, which {why}"))?;
    match offsets.insert(Partition::new(topic.clone(), index), offset) {
        Some(_) => Err("is listed twice".into()),
        None => Ok(()),
    }
}

fn offset(text: &str) -> Result<i64, &'static str> {
    if text.starts_with('-') {
        Err("is negative")
    } else if is_digits(text) {
        text.parse().map_err(|_| "is too large for Kafka")
    } else {
        Err("is not a whole number")
    }
}

pub fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|b| b.is_ascii_digit())
}

/// Shows `visit` each key of a JSON object, with the text of its value. `None` if it is no object.
///
/// A map would drop repeated keys silently, and would hold all entries before any is counted.
fn each_entry<B>(
    json: &str,
    visit: impl FnMut(&str, &str) -> ControlFlow<B>,
) -> Option<ControlFlow<B>> {
    let mut broke = None;
    let walk = Walk { visit, broke: &mut broke };
    // After a break, the parser complains about the entries that were left unread.
    let ended = serde_json::Deserializer::from_str(json).deserialize_map(walk);
    broke.map(Break).or(ended.ok().map(Continue))
}

struct Walk<'a, F, B> {
    visit: F,
    broke: &'a mut Option<B>,
}

impl<'de, F: FnMut(&str, &str) -> ControlFlow<B>, B> Visitor<'de> for Walk<'_, F, B> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<(), A::Error> {
        while self.broke.is_none()
            && let Some((key, value)) = map.next_entry::<String, &RawValue>()?
        {
            *self.broke = (self.visit)(&key, value.get()).break_value();
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::offsets::of;

    #[test]
    fn kafka_offsets_are_read_exactly_whatever_the_order_and_topic_name() {
        assert_eq!(
            SourceOffset::parse(r#"{"metadata":{"1":9223372036854775807,"0":0}, "0":{"10": 5}}"#),
            Ok(SourceOffset::Kafka(of(&[
                ("0", 10, 5),
                ("metadata", 0, 0),
                ("metadata", 1, i64::MAX)
            ])))
        );
    }

    #[test]
    fn other_sources_are_left_alone() {
        for line in [
            "3",
            "any text",
            r#"{"logOffset":3}"#,
            r#"{"0":12}"#,
            r#"{"0":{"value":-1,"runTimeMs":17}}"#,
            r#"{"project#store":{"0":1409569200}}"#,
            r#"{"metadata":{"streamName":"s","batchId":"3"}}"#,
            r#"{"topic":{"broker":{"0":23}}}"#,
            r#"{"topic":[8,1,16,2]}"#,
            r#"{"sourceVersion":1,"reservoirId":"r","index":-1}"#,
        ] {
            assert_eq!(SourceOffset::parse(line), Ok(SourceOffset::Other), "{line}");
        }
    }

    fn wide(key_prefix: &str, entries: usize) -> String {
        let entries: Vec<_> = (0..entries).map(|n| format!(r#""{key_prefix}{n}":1"#)).collect();
        format!(r#"{{"t":{{{}}}}}"#, entries.join(","))
    }

    #[test]
    fn the_limit_on_partitions_is_exact_and_spares_other_sources() {
        let widest = SourceOffset::parse(&wide("", MOST_PARTITIONS)).unwrap();
        assert_eq!(widest.kafka().unwrap().len(), MOST_PARTITIONS);
        assert_eq!(SourceOffset::parse(&wide("", MOST_PARTITIONS + 1)), Err(too_many_partitions()));
        assert_eq!(
            SourceOffset::parse(&wide("shard", MOST_PARTITIONS + 1)),
            Ok(SourceOffset::Other)
        );
    }

    #[test]
    fn the_sources_of_a_batch_share_the_limits() {
        let narrow = SourceOffset::parse(&wide("", 200)).unwrap();
        for (offset, most, limit) in
            [(SourceOffset::Other, 1000, "1000 sources"), (narrow, 500, "100000 partitions")]
        {
            let (source, mut batch) = (Source { name: String::new(), offset }, Vec::new());
            let refusal = (0..2000).find_map(|_| source.clone().add_to(&mut batch).err()).unwrap();
            assert_eq!(
                (batch.len(), refusal.to_string()),
                (most, format!("it is over the limit of {limit}"))
            );
        }
    }

    #[test]
    fn a_dash_or_no_partition_is_no_offset() {
        assert_eq!(SourceOffset::parse("-"), Ok(SourceOffset::None));
        assert_eq!(SourceOffset::parse("{}"), Ok(SourceOffset::None));
    }

    #[test]
    fn a_bad_number_or_a_repeated_key_is_refused_with_its_cause() {
        for (line, cause) in [
            (r#"{"t":{"0":-2}}"#, "partition t-0 has offset -2, which is negative"),
            (r#"{"t":{"0":9223372036854775808}}"#, "is too large for Kafka"),
            (r#"{"t":{"0":1.5}}"#, "is not a whole number"),
            (r#"{"t":{"0":1e3}}"#, "is not a whole number"),
            (r#"{"t":{"0":1,"1":null}}"#, "is not a whole number"),
            (r#"{"t":{"-1":1}}"#, "a number that Kafka does not allow"),
            (r#"{"t":{"2147483648":1}}"#, "a number that Kafka does not allow"),
            (r#"{"t":{"0":1,"0":2}}"#, "partition t-0 is listed twice"),
            (r#"{"t":{"0":1,"00":2}}"#, "is listed twice"),
            (r#"{"t":{"0":1},"t":{"1":2}}"#, "topic t is listed twice"),
            (r#"{"t":{"0":1"#, "cut short"),
            (r#"{"t":{"0":1}}x"#, "breaks at column 14"),
        ] {
            let message = SourceOffset::parse(line).unwrap_err().to_string();
            assert!(message.contains(cause), "{line}: {message}");
        }
    }
}

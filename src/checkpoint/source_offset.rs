//! One source's line: a Kafka position, or something else that is left alone.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use serde::de::{Deserialize, Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::Damage;
use crate::offsets::{Offsets, Partition, is_topic_name};

#[derive(Clone, Debug, PartialEq)]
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
        match serde_json::from_str::<Entries<Entries<&RawValue>>>(line) {
            Ok(Entries(topics)) if topics.iter().all(|(_, partitions)| partitions.0.is_empty()) => {
                Ok(Self::None)
            }
            Ok(Entries(topics)) if has_kafka_shape(&topics) => offsets(&topics).map(Self::Kafka),
            _ => match serde_json::from_str::<IgnoredAny>(line) {
                Ok(_) => Ok(Self::Other),
                Err(error) if error.is_eof() => Err(Damage::Cut("its JSON does not end".into())),
                Err(error) => {
                    Err(Damage::Invalid(format!("its JSON breaks at column {}", error.column())))
                }
            },
        }
    }
}

type Topic<'a> = (String, Entries<&'a RawValue>);

/// Loose about the numbers on purpose: a bad one must be an error, not "some other source".
fn has_kafka_shape(topics: &[Topic]) -> bool {
    let mut partitions = topics.iter().flat_map(|(_, partitions)| &partitions.0);
    let is_number = |text: &str| text.starts_with(|c: char| c == '-' || c.is_ascii_digit());
    let is_integer = |text: &str| super::format::is_digits(text.strip_prefix('-').unwrap_or(text));
    topics.iter().all(|(name, _)| is_topic_name(name))
        && partitions.clone().all(|(key, _)| is_integer(key))
        && partitions.any(|(_, value)| is_number(value.get()))
}

fn offsets(topics: &[Topic]) -> Result<Offsets, Damage> {
    let mut offsets = Offsets::default();
    let mut seen = BTreeSet::new();
    for (topic, Entries(partitions)) in topics {
        if !seen.insert(topic) {
            return Err(Damage::Invalid(format!("topic {topic} is listed twice")));
        }
        let name = Arc::<str>::from(topic.as_str());
        for (key, value) in partitions {
            let invalid = |why: &str| Damage::Invalid(format!("partition {topic}-{key:.20} {why}"));
            let index = key.parse().ok().filter(|index| *index >= 0);
            let index = index.ok_or_else(|| invalid("has a number that Kafka does not allow"))?;
            let offset = offset(value.get())
                .map_err(|why| invalid(&format!("has offset {:.40}, which {why}", value.get())))?;
            if offsets.insert(Partition::new(name.clone(), index), offset).is_some() {
                return Err(invalid("is listed twice"));
            }
        }
    }
    Ok(offsets)
}

fn offset(text: &str) -> Result<i64, &'static str> {
    if text.starts_with('-') {
        Err("is negative")
    } else if super::format::is_digits(text) {
        text.parse().map_err(|_| "is too large for Kafka")
    } else {
        Err("is not a whole number")
    }
}

/// A JSON object with its repeated keys, which a map would silently drop.
struct Entries<V>(Vec<(String, V)>);

impl<'de, V: Deserialize<'de>> Deserialize<'de> for Entries<V> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Entries(Vec::new()))
    }
}

impl<'de, V: Deserialize<'de>> Visitor<'de> for Entries<V> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(entry) = map.next_entry()? {
            self.0.push(entry);
        }
        Ok(self)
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

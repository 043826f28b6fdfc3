//! Values that read the same from TOML and from a variable, where everything is a string.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use config::{Value, ValueKind};
use serde::de::Error;
use serde::{Deserialize, Deserializer};

use crate::problem::Problem;
use crate::secret::Secret;

pub fn parse_duration(text: &str) -> Result<Duration, String> {
    const CENTURY: Duration = Duration::from_secs(100 * 366 * 86_400);
    match crate::duration::parse(text) {
        Ok(duration) if duration.is_zero() => Err("the duration must be more than zero".into()),
        Ok(duration) if duration > CENTURY => Err("the duration must be under 100 years".into()),
        // The parser reads "5M" as five months.
        Ok(_) if text.contains('M') => Err("write minutes as m, and months in days".into()),
        Ok(duration) => Ok(duration),
        Err(_) => Err("expected a duration with a unit, such as 500ms, 5s, 10m, 2h or 7d".into()),
    }
}

/// `:9464` means every address, as it does for Prometheus exporters.
pub fn parse_listen(text: &str) -> Result<SocketAddr, String> {
    let port_of = |host: &str| text.strip_prefix(host)?.parse().ok();
    text.parse()
        .ok()
        .or_else(|| Some((Ipv4Addr::UNSPECIFIED, port_of(":")?).into()))
        .or_else(|| Some((Ipv4Addr::LOCALHOST, port_of("localhost:")?).into()))
        .ok_or_else(|| "expected an IP address and port, such as 127.0.0.1:9464 or :9464".into())
}

pub fn duration<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Duration>, D::Error> {
    parse_duration(&String::deserialize(from)?).map(Some).map_err(Error::custom)
}

pub fn listen<'de, D: Deserializer<'de>>(from: D) -> Result<Option<SocketAddr>, D::Error> {
    parse_listen(&String::deserialize(from)?).map(Some).map_err(Error::custom)
}

/// An array, or one string with commas.
pub fn list<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<String>, D::Error> {
    let split = |text: String| {
        text.split(',').map(str::trim).filter(|item| !item.is_empty()).map(Into::into).collect()
    };
    let value = Value::deserialize(from)?;
    let items = match value.kind {
        ValueKind::Array(items) => items.into_iter().map(Value::into_string).collect(),
        _ => value.into_string().map(split),
    };
    items.map_err(|_| Error::custom("expected a list of strings"))
}

pub fn made_of_list<'de, D: Deserializer<'de>, T>(from: D) -> Result<Option<T>, D::Error>
where
    T: TryFrom<Vec<String>, Error = Problem>,
{
    list(from)?.try_into().map(Some).map_err(Error::custom)
}

/// Kafka client properties. TOML nests a dotted key that has no quotes, and a variable's name has
/// `_` for the dots; both are put back.
#[derive(Debug, Default, Deserialize)]
#[serde(try_from = "BTreeMap<String, Value>")]
pub struct Properties(pub BTreeMap<String, Secret>);

impl TryFrom<BTreeMap<String, Value>> for Properties {
    type Error = String;

    fn try_from(table: BTreeMap<String, Value>) -> Result<Self, String> {
        let mut properties = Self::default();
        // `_` sorts after `.`, so a variable comes later and wins.
        for (key, value) in table {
            properties.add(key.replace('_', "."), value)?;
        }
        Ok(properties)
    }
}

impl Properties {
    fn add(&mut self, key: String, value: Value) -> Result<(), String> {
        if let ValueKind::Table(table) = &value.kind
            && !table.contains_key("env")
            && !table.contains_key("file")
        {
            return table
                .iter()
                .try_for_each(|(part, it)| self.add(format!("{key}.{part}"), it.clone()));
        }
        let secret = Secret::try_from(value).map_err(|why| format!("{key}: {why}"))?;
        self.0.insert(key, secret);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_terms_of_a_duration_add_up() {
        for (text, millis) in [("1h30m", 5_400_000), (" 2 s 1.5s 1000\u{b5}s ", 3_501)] {
            assert_eq!(parse_duration(text), Ok(Duration::from_millis(millis)), "{text}");
        }
        for text in ["", "5", "1m 5", "s", "1m,5s"] {
            assert!(parse_duration(text).unwrap_err().starts_with("expected a duration"), "{text}");
        }
    }

    #[test]
    fn a_sum_that_overflows_is_refused() {
        for text in ["18446744073709551615s 1000ms", "500ms 500ms18446744073709551615s"] {
            assert_eq!(parse_duration(text), Err("the duration must be under 100 years".into()));
        }
    }
}

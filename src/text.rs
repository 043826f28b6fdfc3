//! Keeps users' text as text on its way to a terminal or a log.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};

/// Spells out every character that could end a line, drive a terminal or reorder text.
pub fn printable(text: &str) -> String {
    let mut out = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}') {
            out.extend(c.escape_default());
        } else {
            out.push(c);
        }
    }
    out
}

/// For a command that is meant to be pasted into a shell. Anyone who may commit can name a group.
pub fn quoted(word: &str) -> String {
    match !word.is_empty() && is_made_of(word, "._-/:,=@") {
        true => word.into(),
        false => format!("'{}'", printable(word).replace('\'', r"'\''")),
    }
}

/// Whether it holds nothing but ASCII letters, digits and this ASCII punctuation.
pub fn is_made_of(text: &str, punctuation: &str) -> bool {
    text.bytes().all(|it| it.is_ascii_alphanumeric() || punctuation.as_bytes().contains(&it))
}

/// Stands in for a text where only equality matters. Nothing stores it.
pub fn hash(text: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(text)
}

/// An environment variable, unless it is blank.
pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

/// Such as `1 topic` or `2 topics`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// The first few items with commas between them, and how many more there are.
pub fn few(items: impl IntoIterator<Item = impl ToString>) -> String {
    let mut items = items.into_iter();
    let shown: Vec<_> = items.by_ref().take(10).map(|item| item.to_string()).collect();
    match items.count() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// In whole seconds, such as `1h 5m 3s`.
pub fn duration(duration: std::time::Duration) -> String {
    humantime::format_duration(std::time::Duration::from_secs(duration.as_secs())).to_string()
}

/// The two largest units, such as `2 h 10 min`.
pub fn rough(length: std::time::Duration) -> String {
    let (seconds, units) = (length.as_secs(), [(86_400, "d"), (3600, "h"), (60, "min"), (1, "s")]);
    let first = units.iter().position(|(size, _)| seconds >= *size).unwrap_or(3);
    let (size, unit) = units[first];
    // Seconds beside minutes would make a message change at every look.
    let rest = units[..3].get(first + 1).map(|(small, unit)| (seconds % size / small, unit));
    let rest = rest.filter(|(count, _)| *count > 0).map(|(count, unit)| format!(" {count} {unit}"));
    format!("{} {unit}{}", seconds / size, rest.unwrap_or_default())
}

/// A time in seconds since 1970, in UTC and in a format of `strftime`.
pub fn clock_time(seconds: f64, format: &str) -> String {
    jiff::Timestamp::from_second(seconds as i64).unwrap_or_default().strftime(format).to_string()
}

/// In RFC 3339.
pub fn timestamp(seconds: f64) -> String {
    clock_time(seconds, "%Y-%m-%dT%H:%M:%SZ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_are_spelled_out_and_letters_are_kept() {
        assert_eq!(printable("größe\n\x1b[31m\u{202e}"), r"größe\n\u{1b}[31m\u{202e}");
    }
}

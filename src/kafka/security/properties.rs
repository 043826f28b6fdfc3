//! Java's `.properties` format, as Kafka's tools read it.
//!
//! The `java-properties` crate refuses the surrogate pairs that Java writes for some passwords.

use crate::problem::Problem;

const BLANKS: [char; 3] = [' ', '\t', '\u{c}'];

#[derive(PartialEq)]
#[cfg_attr(test, derive(Debug))]
pub struct Property {
    /// The line that the key is on, from 1.
    pub line: usize,
    pub key: String,
    pub value: String,
}

/// Errors give a line number and never its text, which may be a secret.
pub fn parse(bytes: &[u8]) -> Result<Vec<Property>, Problem> {
    if bytes.contains(&0) {
        return Err(Problem::configuration(
            "this is not a properties file: it is binary or UTF-16",
            "Name a text file of key=value lines, saved as ASCII or ISO-8859-1",
        ));
    }
    // Java would make a byte order mark part of the first key, and so lose that setting.
    let bytes = bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(bytes);
    let latin1: String = bytes.iter().copied().map(char::from).collect();
    parse_text(&latin1)
}

pub fn parse_text(text: &str) -> Result<Vec<Property>, Problem> {
    let text = text.replace("\r\n", "\n");
    let mut properties = Vec::new();
    let mut lines = (1..).zip(text.split(['\n', '\r']).map(|line| line.trim_start_matches(BLANKS)));
    while let Some((line, first)) = lines.next() {
        if matches!(first, "" | "\\") || first.starts_with(['#', '!']) {
            continue;
        }
        let mut joined = first.to_owned();
        while joined.chars().rev().take_while(|&c| c == '\\').count() % 2 == 1 {
            joined.pop();
            joined.push_str(lines.next().map_or("", |(_, next)| next));
        }
        let (key, value) = split(&joined);
        let (key, value) = unescape(key).zip(unescape(value)).ok_or_else(|| {
            Problem::configuration(
                format!(r"line {line} has a malformed \uXXXX escape"),
                r"Write a backslash as \\",
            )
        })?;
        properties.push(Property { line, key, value });
    }
    Ok(properties)
}

fn split(line: &str) -> (&str, &str) {
    let mut escaped = false;
    let ends_key = |c: char| {
        let ends = !escaped && (matches!(c, '=' | ':') || BLANKS.contains(&c));
        escaped = !escaped && c == '\\';
        ends
    };
    let (key, rest) = line.split_at(line.find(ends_key).unwrap_or(line.len()));
    let rest = rest.trim_start_matches(BLANKS);
    (key, rest.strip_prefix(['=', ':']).unwrap_or(rest).trim_start_matches(BLANKS))
}

fn unescape(text: &str) -> Option<String> {
    let mut units = Vec::new();
    let mut chars = text.chars();
    while let Some(c) = chars.next() {
        let unit = match (c == '\\').then(|| chars.next()).flatten() {
            Some('u') => (0..4)
                .try_fold(0, |unit, _| Some(unit * 16 + chars.next()?.to_digit(16)? as u16))?,
            Some('t') => 0x9,
            Some('n') => 0xa,
            Some('f') => 0xc,
            Some('r') => 0xd,
            other => {
                units.extend_from_slice(other.unwrap_or(c).encode_utf16(&mut [0; 2]));
                continue;
            }
        };
        units.push(unit);
    }
    String::from_utf16(&units).ok()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::super::testing::seeded;
    use super::*;

    fn pairs(bytes: &[u8]) -> Vec<String> {
        parse(bytes).unwrap().iter().map(|p| format!("{}|{}|{}", p.line, p.key, p.value)).collect()
    }

    #[test]
    fn a_key_ends_at_an_equals_sign_a_colon_or_a_blank() {
        assert_eq!(
            pairs(b"a=1\nb : 2\n c\t3\nd\ne==5\nf\\:g\\ h=6 #7 "),
            ["1|a|1", "2|b|2", "3|c|3", "4|d|", "5|e|=5", "6|f:g h|6 #7 "]
        );
    }

    #[test]
    fn an_odd_backslash_continues_a_line_but_not_a_comment() {
        assert_eq!(
            pairs(b"# x\\\r\na=1 \\\r\n   #2\\\\\r\n!y\rb=\\\n\nc=3\\"),
            ["2|a|1 #2\\", "5|b|", "7|c|3"]
        );
    }

    #[test]
    fn bytes_are_latin_1_and_escapes_are_utf_16() {
        assert_eq!(pairs(b"\xef\xbb\xbfa=\xe9\\u00df\\ud83d\\udd11\\t\\q"), ["1|a|éß🔑\tq"]);
    }

    #[test]
    fn a_bad_escape_is_reported_by_line_and_not_quoted() {
        let problem = parse(b"a=1\npassword=hunter\\u2").unwrap_err();
        assert_eq!(problem.what, r"line 2 has a malformed \uXXXX escape");
    }

    #[test]
    fn utf_16_is_refused_rather_than_read_as_unknown_keys() {
        assert!(parse(b"\xff\xfea\0=\x001\0").unwrap_err().what.contains("UTF-16"));
    }

    /// Escapes text as `Properties.store` may, breaking the line after every `width` units.
    fn stored(text: &str, width: usize, newline: &str) -> String {
        let escape = |(index, unit): (usize, u16)| {
            let escaped = match u8::try_from(unit).map(char::from) {
                Ok(c) if c.is_ascii_alphanumeric() => c.to_string(),
                Ok(c) if c.is_ascii_punctuation() || c == ' ' => format!("\\{c}"),
                _ => format!("\\u{unit:04X}"),
            };
            if index > 0 && index % width == 0 {
                format!("\\{newline} \t{escaped}")
            } else {
                escaped
            }
        };
        text.encode_utf16().enumerate().map(escape).collect()
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn whatever_is_stored_is_read_back(
            entries in prop::collection::vec(("(?s).{1,12}", "(?s).{0,24}"), 0..5),
            separator in "=|:| | = |\t:",
            newline in "\n|\r|\r\n",
            width in 1..30usize,
        ) {
            let line = |(key, value): &(String, String)| {
                let [key, value] = [key, value].map(|text| stored(text, width, &newline));
                format!("# note\\{newline}{key}{separator}{value}{newline}")
            };
            let read = parse(entries.iter().map(line).collect::<String>().as_bytes()).unwrap();
            prop_assert_eq!(read.into_iter().map(|p| (p.key, p.value)).collect::<Vec<_>>(), entries);
        }

        #[test]
        fn any_text_gives_rising_line_numbers_or_names_the_bad_line(text in r"[\\u0d=: #é\r\na]{0,40}") {
            match parse(text.as_bytes()) {
                Ok(read) => prop_assert!(read.is_sorted_by(|a, b| a.line < b.line)),
                Err(problem) => prop_assert!(problem.what.starts_with("line ")),
            }
        }
    }
}

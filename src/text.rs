//! Keeps users' text as text on its way to a terminal or a log.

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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_are_spelled_out_and_letters_are_kept() {
        assert_eq!(printable("größe\n\x1b[31m\u{202e}"), r"größe\n\u{1b}[31m\u{202e}");
    }
}

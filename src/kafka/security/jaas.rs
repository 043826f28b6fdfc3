//! The value of `sasl.jaas.config`: `Class required name="value" ...;`.
//!
//! Kafka reads it with Java's `StreamTokenizer`, whose quotes, escapes and comments apply here.

use std::iter::Peekable;
use std::str::Chars;

#[derive(PartialEq)]
#[cfg_attr(test, derive(Debug))]
pub struct LoginModule {
    pub class: String,
    pub options: Vec<(String, String)>,
}

enum Token {
    Text(String),
    Equals,
    Semicolon,
}

/// Errors quote nothing: after a misplaced quote, any word may be part of a password.
pub fn parse(text: &str) -> Result<LoginModule, &'static str> {
    use Token::{Equals, Semicolon, Text};

    let tokens = tokenize(text)?;
    let [Text(class), Text(flag), rest @ ..] = tokens.as_slice() else {
        return Err("does not start with a login module and the word `required`");
    };
    if !["required", "requisite", "sufficient", "optional"].contains(&&*flag.to_lowercase()) {
        return Err("lacks the word `required` after the login module");
    }
    let mut rest = rest;
    let mut options = Vec::new();
    loop {
        match rest {
            [Text(name), Equals, Text(value), more @ ..] => {
                options.push((name.clone(), value.clone()));
                rest = more;
            }
            [Semicolon] => return Ok(LoginModule { class: class.clone(), options }),
            [Semicolon, ..] => return Err("goes on after the `;` that ends its login module"),
            [] => return Err("does not end with `;`"),
            _ => return Err("has an option that is not name=\"value\""),
        }
    }
}

fn tokenize(text: &str) -> Result<Vec<Token>, &'static str> {
    let in_word = |c: &char| c.is_ascii_alphanumeric() || "._-$".contains(*c) || *c >= '\u{a0}';
    let mut tokens = Vec::new();
    let mut chars = text.chars().peekable();
    while let Some(c) = chars.next() {
        match c {
            '\0'..=' ' => {}
            '=' => tokens.push(Token::Equals),
            ';' => tokens.push(Token::Semicolon),
            '"' | '\'' => tokens.push(Token::Text(quoted(&mut chars, c)?)),
            '/' if chars.next_if_eq(&'*').is_some() => {
                while chars.next().is_some_and(|c| c != '*' || chars.next_if_eq(&'/').is_none()) {}
            }
            '/' => while chars.next_if(|c| !matches!(c, '\n' | '\r')).is_some() {},
            _ if in_word(&c) => {
                let rest = std::iter::from_fn(|| chars.next_if(in_word));
                tokens.push(Token::Text(std::iter::once(c).chain(rest).collect()));
            }
            _ => return Err("has a value with punctuation outside quotes"),
        }
    }
    Ok(tokens)
}

fn quoted(chars: &mut Peekable<Chars>, quote: char) -> Result<String, &'static str> {
    const UNCLOSED: &str = "has a quote that is not closed";
    let mut text = String::new();
    loop {
        text.push(match chars.next().ok_or(UNCLOSED)? {
            c if c == quote => return Ok(text),
            '\n' | '\r' => return Err(UNCLOSED),
            '\\' => match chars.next().ok_or(UNCLOSED)? {
                first @ '0'..='7' => octal(first, chars),
                'a' => '\x07',
                'b' => '\x08',
                'f' => '\x0c',
                'n' => '\n',
                'r' => '\r',
                't' => '\t',
                'v' => '\x0b',
                other => other,
            },
            c => c,
        });
    }
}

fn octal(first: char, chars: &mut Peekable<Chars>) -> char {
    let more = std::iter::from_fn(|| chars.next_if(|c| c.is_digit(8)));
    let digits = std::iter::once(first).chain(more.take(if first <= '3' { 2 } else { 1 }));
    char::from(digits.fold(0, |byte, digit| byte * 8 + (digit as u8 - b'0')))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::super::testing::seeded;
    use super::*;

    #[test]
    fn quotes_escapes_and_comments_are_read_as_java_does() {
        let text =
            "a.B$C REQUIRED /* x=y; */ u='it\"s' // z\n p = \"\\\"\\\\\\101\\477\\t;/\" k=true;";
        let options = [("u", "it\"s"), ("p", "\"\\A'7\t;/"), ("k", "true")];
        let options = options.map(|(name, value)| (name.into(), value.into())).into();
        assert_eq!(parse(text), Ok(LoginModule { class: "a.B$C".into(), options }));
    }

    #[test]
    fn each_mistake_has_its_own_message() {
        for (text, message) in [
            ("", "does not start"),
            ("M username=\"a\";", "lacks the word"),
            ("M required u=\"a\"", "does not end"),
            ("M required u=\"a;", "not closed"),
            ("M required u=a@b;", "outside quotes"),
            ("M required keyTab=/etc/k;", "not name="),
            ("M required; N required;", "goes on after"),
        ] {
            assert!(parse(text).unwrap_err().contains(message), "{text}");
        }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn any_quoted_value_is_read_back(
            options in prop::collection::vec(("[a-zA-Z][a-zA-Z_.]{0,8}", "(?s).{0,20}"), 0..4),
            quote in "[\"']",
            gap in " |\n\t| /\\* c \\*/ ",
        ) {
            let written = options.iter().map(|(name, value)| {
                let value = value.replace('\\', r"\\").replace('\n', r"\n").replace('\r', r"\r");
                format!("{gap}{name}={quote}{}{quote}", value.replace(&quote, &format!("\\{quote}")))
            });
            let text = format!("x.Module required{};", written.collect::<String>());
            prop_assert_eq!(parse(&text).unwrap().options, options);
        }

        #[test]
        fn a_module_that_is_cut_short_is_never_accepted(options in r#"( [a-c]="[a-c;/*\\ ]{0,6}x"){0,3}"#) {
            let text = format!("M required{options};");
            prop_assert!(parse(&text).is_ok());
            prop_assert!((0..text.len()).all(|end| parse(&text[..end]).is_err()));
        }
    }
}

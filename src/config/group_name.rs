//! From a query's name to its group's.

use std::fmt::Write;

use crate::problem::Problem;
use crate::store::Location;

const PLACEHOLDER: &str = "{name}";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GroupTemplate(String);

impl GroupTemplate {
    pub const DEFAULT: &str = "spark-{name}";

    pub fn parse(text: &str) -> Result<Self, Problem> {
        let what = if text.trim().is_empty() {
            "the group's name is empty"
        } else if text.len() > 1000 {
            "the group's name is over 1,000 bytes long"
        } else if text.contains(char::is_control) || text.trim() != text {
            "the group's name has a control character, or a space at one end"
        } else if text.replace(PLACEHOLDER, "").contains(['{', '}']) {
            "the group's name has a placeholder other than {name}"
        } else {
            return Ok(Self(text.into()));
        };
        Err(Problem::configuration(
            what,
            "Give a name such as spark-orders, or a template such as spark-{name}",
        ))
    }

    pub fn needs_name(&self) -> bool {
        self.0.contains(PLACEHOLDER)
    }

    /// The name is made safe for every monitor: MSK hides groups with `:` or non-ASCII characters.
    pub fn render(&self, name: &str) -> String {
        let mut safe = String::new();
        for c in name.chars() {
            match c {
                'a'..='z' | 'A'..='Z' | '0'..='9' | '.' | '-' => safe.push(c),
                _ if c.is_ascii() => safe.push('_'),
                _ => write!(safe, "u{:04x}", u32::from(c)).expect("a string takes any text"),
            }
        }
        self.0.replace(PLACEHOLDER, &safe)
    }
}

/// The last part of the path that says more than "checkpoint".
pub fn name_from_path(location: &Location) -> Option<String> {
    let is_generic = |part: &str| {
        let word = part.strip_prefix('_').unwrap_or(part);
        word.eq_ignore_ascii_case("checkpoint") || word.eq_ignore_ascii_case("checkpoints")
    };
    location.names().into_iter().rfind(|part| !is_generic(part))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_name_is_the_last_telling_part_of_the_path() {
        let name = |path| name_from_path(&Location::parse(path).unwrap());
        assert_eq!(name("/data/checkpoints/orders/").as_deref(), Some("orders"));
        assert_eq!(name("/data/orders/_checkpoints/checkpoint").as_deref(), Some("orders"));
        assert_eq!(name("/checkpoints"), None);
    }

    #[test]
    fn names_become_ascii_without_colons_and_stay_apart() {
        let group = |name| GroupTemplate::parse(GroupTemplate::DEFAULT).unwrap().render(name);
        assert_eq!(group("eu.orders_v-2"), "spark-eu.orders_v-2");
        assert_eq!(group("env=prod a:b\n"), "spark-env_prod_a_b_");
        assert_eq!(group("注文"), "spark-u6ce8u6587");
    }

    #[test]
    fn a_template_that_cannot_be_meant_is_refused() {
        for text in ["", " ", "spark-{nmae}", "a\0b", "spark-orders "] {
            assert!(GroupTemplate::parse(text).is_err(), "{text:?}");
        }
    }
}

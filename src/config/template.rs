//! Texts with placeholders, from which groups and labels get their values.

use regex_lite::Regex;
use serde::de::Error;
use serde::{Deserialize, Deserializer};

use super::names::Names;
use crate::problem::Problem;

/// Between its braces, text and placeholders take turns. A number is a wildcard's, counted from 1.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct Template(String);

/// That of a group.
impl Default for Template {
    fn default() -> Self {
        Self("spark-{name}".into())
    }
}

impl TryFrom<String> for Template {
    type Error = Problem;

    fn try_from(text: String) -> Result<Self, Problem> {
        let form =
            Regex::new(r"^([^{}]|\{(name|job|topics|0*[1-9]\d{0,8})\})*$").expect("it is valid");
        let what =
            "there is a placeholder other than {name}, {job}, {topics} or a number such as {1}";
        let unknown = || Problem::configuration(what, "Use one of those, and no other braces");
        form.is_match(&text).then_some(Self(text)).ok_or_else(unknown)
    }
}

impl Template {
    pub fn deserialize_group<'de, D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        Self::parse_group(&String::deserialize(from)?).map_err(Error::custom)
    }

    pub fn parse_group(text: &str) -> Result<Self, Problem> {
        let what = if text.trim().is_empty() {
            "the group's name is empty"
        } else if text.len() > 1000 {
            "the group's name is over 1,000 bytes long"
        } else if text.contains(char::is_control) || text.trim() != text {
            "the group's name has a control character, or a space at one end"
        } else {
            return text.to_owned().try_into();
        };
        let next = "Give a name such as spark-orders, or a template such as spark-{job}";
        Err(Problem::configuration(what, next))
    }

    pub fn needs_name(&self) -> bool {
        self.0.contains("{name}") || self.0.contains("{job}")
    }

    pub fn needs_topics(&self) -> bool {
        self.0.contains("{topics}")
    }

    /// How many wildcards a glob must have for this template.
    pub fn wildcards_needed(&self) -> usize {
        let placeholders = self.0.split(['{', '}']).skip(1).step_by(2);
        placeholders.filter_map(|it| it.parse().ok()).max().unwrap_or_default()
    }

    /// What the placeholders stood for, if this template may have given `text`.
    pub fn stem_of<'a>(&self, text: &'a str) -> Option<&'a str> {
        match self.0.split_once('{').zip(self.0.rsplit_once('}')) {
            Some(((before, _), (_, after))) => text.strip_prefix(before)?.strip_suffix(after),
            None => Some(text).filter(|text| *text == self.0),
        }
    }

    /// `None` if it needs the job's topics, and those are not known.
    pub fn render(&self, names: &Names) -> Option<String> {
        self.fill(names, str::to_owned)
    }

    /// The same, with the names made safe for every monitor.
    pub fn render_group(&self, names: &Names) -> Option<String> {
        self.fill(names, monitor_safe)
    }

    fn fill(&self, names: &Names, spell: fn(&str) -> String) -> Option<String> {
        let wildcard = |number: usize| names.wildcards.get(number - 1).map_or("", String::as_str);
        let pieces = self.0.split(['{', '}']).enumerate().map(|(place, piece)| match piece {
            text if place % 2 == 0 => Some(text.into()),
            "name" => Some(spell(&names.name)),
            "job" => names.job().as_deref().map(spell),
            "topics" => names.topics.as_deref().map(spell),
            number => number.parse().ok().map(wildcard).map(spell),
        });
        pieces.collect()
    }
}

/// MSK hides groups with `:` or non-ASCII characters.
fn monitor_safe(name: &str) -> String {
    let safe = name.chars().map(|c| match c {
        'a'..='z' | 'A'..='Z' | '0'..='9' | '.' | '-' => c.to_string(),
        _ if c.is_ascii() => "_".into(),
        _ => format!("u{:04x}", u32::from(c)),
    });
    safe.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_become_ascii_without_colons_and_stay_apart() {
        let group = |name| Template::default().render_group(&Names::plain(name)).unwrap();
        assert_eq!(group("eu.orders_v-2"), "spark-eu.orders_v-2");
        assert_eq!(group("env=prod a:b\n"), "spark-env_prod_a_b_");
        assert_eq!(group("注文"), "spark-u6ce8u6587");
    }

    #[test]
    fn a_template_that_cannot_be_meant_is_refused() {
        for text in ["", " ", "spark-{nmae}", "a\0b", "spark-orders ", "{0}", "{job", "a}", "{{1}}"]
        {
            assert!(Template::parse_group(text).is_err(), "{text:?}");
        }
    }
}

//! Texts with placeholders, from which groups and labels get their values.

use std::fmt::Write;

use serde::de::Error;
use serde::{Deserialize, Deserializer};

use super::names::Names;
use crate::problem::Problem;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Template(Vec<Part>);

#[derive(Clone, Debug, PartialEq, Eq)]
enum Part {
    Text(String),
    Name,
    Job,
    Topics,
    /// Counted from 1.
    Wildcard(usize),
}

/// That of a group.
impl Default for Template {
    fn default() -> Self {
        Self(vec![Part::Text("spark-".into()), Part::Name])
    }
}

impl<'de> Deserialize<'de> for Template {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        Self::parse(&String::deserialize(from)?).map_err(Error::custom)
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
            return Self::parse(text);
        };
        let next = "Give a name such as spark-orders, or a template such as spark-{job}";
        Err(Problem::configuration(what, next))
    }

    pub fn parse(text: &str) -> Result<Self, Problem> {
        let unknown = || {
            Problem::configuration(
                "there is a placeholder other than {name}, {job}, {topics} or a number such as {1}",
                "Use one of those, and no other braces",
            )
        };
        let mut pieces = text.split('{');
        let mut parts = vec![Part::Text(pieces.next().unwrap_or_default().into())];
        for piece in pieces {
            let (placeholder, after) = piece.split_once('}').ok_or_else(unknown)?;
            parts.push(match placeholder {
                "name" => Part::Name,
                "job" => Part::Job,
                "topics" => Part::Topics,
                number => {
                    Part::Wildcard(number.parse().ok().filter(|n| *n > 0).ok_or_else(unknown)?)
                }
            });
            parts.push(Part::Text(after.into()));
        }
        parts.retain(|part| *part != Part::Text(String::new()));
        let has_brace = |part: &Part| matches!(part, Part::Text(text) if text.contains('}'));
        if parts.iter().any(has_brace) { Err(unknown()) } else { Ok(Self(parts)) }
    }

    pub fn needs_name(&self) -> bool {
        self.0.iter().any(|part| matches!(part, Part::Name | Part::Job))
    }

    pub fn needs_topics(&self) -> bool {
        self.0.contains(&Part::Topics)
    }

    /// How many wildcards a glob must have for this template.
    pub fn wildcards_needed(&self) -> usize {
        let numbers = self.0.iter().map(|part| if let Part::Wildcard(n) = part { *n } else { 0 });
        numbers.max().unwrap_or_default()
    }

    /// What the placeholders stood for, if this template may have given `text`.
    pub fn stem_of<'a>(&self, text: &'a str) -> Option<&'a str> {
        let literal = |part: Option<&'_ Part>| match part {
            Some(Part::Text(text)) => text.clone(),
            _ => String::new(),
        };
        match &self.0[..] {
            [Part::Text(whole)] => Some(text).filter(|text| text == whole),
            parts => {
                text.strip_prefix(&literal(parts.first()))?.strip_suffix(&literal(parts.last()))
            }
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
        let parts = self.0.iter().map(|part| match part {
            Part::Text(text) => Some(text.clone()),
            Part::Name => Some(spell(&names.name)),
            Part::Job => names.job().as_deref().map(spell),
            Part::Topics => names.topics.as_deref().map(spell),
            Part::Wildcard(n) => Some(spell(names.wildcards.get(n - 1).map_or("", String::as_str))),
        });
        parts.collect()
    }
}

/// MSK hides groups with `:` or non-ASCII characters.
fn monitor_safe(name: &str) -> String {
    let mut safe = String::new();
    for c in name.chars() {
        match c {
            'a'..='z' | 'A'..='Z' | '0'..='9' | '.' | '-' => safe.push(c),
            _ if c.is_ascii() => safe.push('_'),
            _ => write!(safe, "u{:04x}", u32::from(c)).expect("a string takes any text"),
        }
    }
    safe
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

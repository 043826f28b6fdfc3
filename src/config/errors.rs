//! Words for configuration errors. They name the file and key, and never quote a value, which
//! may be a secret.

use config::ConfigError;

use crate::problem::Problem;

/// Kubernetes never puts two underscores in the variables that it injects, so these can be strict.
pub const VARIABLE_PREFIX: &str = "SPARK_OFFSET_SYNC__";
const SEE_EXAMPLE: &str = "The example configuration shows every key";

/// Where settings came from.
#[derive(Debug, Default)]
pub struct Origins {
    pub file: Option<String>,
    pub variables: Vec<String>,
}

impl Origins {
    pub fn in_file(&self, problem: Problem) -> Problem {
        self.file.iter().fold(problem, Problem::within)
    }

    pub fn locate(&self, problem: Problem, key: &str) -> Problem {
        let as_variable = format!("{VARIABLE_PREFIX}{}", key.to_uppercase().replace('.', "__"));
        let sets_key = |name: &&String| **name == as_variable;
        let sets_part =
            |name: &&String| self.file.is_none() && name.starts_with(&format!("{as_variable}__"));
        match self.variables.iter().find(sets_key).or_else(|| self.variables.iter().find(sets_part))
        {
            Some(variable) => problem.within(variable),
            None if self.file.is_some() => self.in_file(problem.within(key)),
            None => problem,
        }
    }

    /// `key` is where the value that was being read stands. It is empty for the whole file.
    pub fn explain(&self, error: ConfigError, key: &str) -> Problem {
        let below = |at: Option<String>| match at {
            Some(at) if !key.is_empty() => format!("{key}.{at}"),
            at => at.unwrap_or(key.into()),
        };
        let (key, what) = match error {
            ConfigError::At { error, key: at, .. } => return self.explain(*error, &below(at)),
            ConfigError::FileParse { cause, .. } => {
                return self.in_file(syntax(&cause.to_string()));
            }
            ConfigError::Type { expected, key: at, .. } => {
                (below(at), format!("expected {expected}"))
            }
            ConfigError::Message(message) => match unknown_key(&message) {
                Some((name, problem)) => return self.locate(problem, &below(Some(name.into()))),
                None => (key.into(), without_value(&message).into()),
            },
            other => (key.into(), other.to_string()),
        };
        let problem = Problem::configuration(what, SEE_EXAMPLE);
        if key.is_empty() { self.in_file(problem) } else { self.locate(problem, &key) }
    }
}

/// Drops the excerpt from the TOML parser's message.
fn syntax(message: &str) -> Problem {
    let is_excerpt = |line: &&str| {
        line.trim_start_matches(|c: char| c.is_ascii_digit() || c == ' ').starts_with('|')
    };
    let lines: Vec<_> =
        message.lines().filter(|line| !is_excerpt(line) && !line.is_empty()).collect();
    let next = "Mend the TOML there; text needs straight quotes around it";
    Problem::configuration(lines.join(": "), next)
}

/// Reads serde's "unknown field `x`, expected one of `a`, `b`".
fn unknown_key(message: &str) -> Option<(&str, Problem)> {
    let (name, rest) = message.strip_prefix("unknown field `")?.rsplit_once("`, expected ")?;
    let known: Vec<_> = rest.split('`').skip(1).step_by(2).collect();
    let next = match nearest(&name.to_lowercase(), &known) {
        Some(nearest) => format!("The nearest known key here is `{nearest}`"),
        None => format!("The keys known here are {}", known.join(", ")),
    };
    Some((name, Problem::configuration("unknown key", next)))
}

/// The known key that `name` is likely a slip for, or a longer or shorter form of.
fn nearest<'a>(name: &str, known: &[&'a str]) -> Option<&'a str> {
    let likeness = |key: &str| strsim::jaro_winkler(name, key);
    let has_words_of =
        |long: &str, short: &str| format!("_{long}_").contains(&format!("_{short}_"));
    let is_near = |key: &&str| {
        let is_slip =
            strsim::damerau_levenshtein(name, key) <= name.len().max(key.len()).div_ceil(5);
        is_slip
            || singular(name) == singular(key)
            || has_words_of(name, key)
            || has_words_of(key, name)
    };
    known.iter().copied().filter(is_near).max_by(|a, b| likeness(a).total_cmp(&likeness(b)))
}

fn singular(word: &str) -> String {
    word.strip_suffix("ies")
        .map_or_else(|| word.trim_end_matches('s').into(), |stem| format!("{stem}y"))
}

/// Cuts serde's "invalid type: string "x", expected y" down to its end.
fn without_value(message: &str) -> &str {
    let quotes_value = message.starts_with("invalid type") || message.starts_with("invalid value");
    message.rfind(", expected ").filter(|_| quotes_value).map_or(message, |at| &message[at + 2..])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_likely_slip_is_offered_a_neighbour() {
        let known =
            ["url", "region", "queries", "poll_interval", "max_depth", "bearer_token", "group"];
        for (name, expected) in [
            ("regoin", Some("region")),
            ("uri", Some("url")),
            ("query", Some("queries")),
            ("pollinterval", Some("poll_interval")),
            ("token", Some("bearer_token")),
            ("group_id", Some("group")),
            ("max_lag", None),
            ("password", None),
            ("retention", None),
            ("", None),
        ] {
            assert_eq!(nearest(name, &known), expected, "{name}");
        }
        let (_, problem) =
            unknown_key("unknown field `colour`, expected `url` or `group`").unwrap();
        assert_eq!(problem.next, "The keys known here are url, group");
    }
}

//! The checklist: what each step found, and how it is printed.

use std::fmt;

use serde::Serialize;

use crate::cli::output::{self, Format};
use crate::problem::Problem;
use crate::task::Identity;
use crate::text::{count, printable};

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Verdict {
    Ok,
    Note,
    Skipped,
    Warning,
    Failed,
}

#[derive(Clone, Serialize)]
pub struct Line {
    step: &'static str,
    verdict: Verdict,
    /// Only a warning or a failure can have one.
    reason: Option<&'static str>,
    #[serde(rename = "message")]
    what: String,
    next: Option<String>,
}

/// One step of the checklist, by its name.
#[derive(Clone, Copy)]
pub struct Step(&'static str);

pub const CONFIGURATION: Step = Step("configuration");
pub const SETTINGS: Step = Step("settings");
pub const STORE: Step = Step("store");
pub const CHECKPOINT: Step = Step("checkpoint");
pub const BROKER: Step = Step("broker");
pub const LOGIN: Step = Step("login");
pub const CLUSTER: Step = Step("cluster");
pub const JOB: Step = Step("job");
pub const TOPICS: Step = Step("topics");
pub const GROUP: Step = Step("group");
pub const PERMISSIONS: Step = Step("permissions");

impl Step {
    pub fn ok(self, what: impl AsRef<str>) -> Line {
        self.line(Verdict::Ok, what.as_ref(), None)
    }

    pub fn note(self, what: impl AsRef<str>) -> Line {
        self.line(Verdict::Note, what.as_ref(), None)
    }

    pub fn skipped(self, why: &str) -> Line {
        self.line(Verdict::Skipped, why, None)
    }

    pub fn warning(self, problem: Problem) -> Line {
        self.problem(Verdict::Warning, problem)
    }

    pub fn warning_in_words(self, what: &str, next: &str) -> Line {
        self.line(Verdict::Warning, what, Some(printable(next)))
    }

    pub fn failed(self, problem: Problem) -> Line {
        self.problem(Verdict::Failed, problem)
    }

    fn problem(self, verdict: Verdict, Problem { reason, what, next }: Problem) -> Line {
        Line { reason: Some(reason.as_str()), ..self.line(verdict, &what, Some(next)) }
    }

    fn line(self, verdict: Verdict, what: &str, next: Option<String>) -> Line {
        Line { verdict, step: self.0, reason: None, what: printable(what), next }
    }
}

impl fmt::Display for Line {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mark = match self.verdict {
            Verdict::Ok => "ok",
            Verdict::Note => "note",
            Verdict::Skipped => "skip",
            Verdict::Warning => "warn",
            Verdict::Failed => "FAIL",
        };
        write!(f, "{mark:4}  {:13}  {}", self.step, self.what)?;
        self.next.iter().try_for_each(|next| write!(f, "\n{:21}{next}", ""))
    }
}

/// Prints a table's lines as they come, or keeps them for one JSON document.
#[derive(Default)]
pub struct Checklist {
    format: Format,
    has_only_problems: bool,
    has_printed: bool,
    has_doubtful_configuration: bool,
    queries_checked: usize,
    document: Document,
}

#[derive(Default, Serialize)]
struct Document {
    version: u8,
    failures: usize,
    warnings: usize,
    configuration: Vec<Line>,
    queries: Vec<QuerySteps>,
    replicas: Vec<Line>,
}

#[derive(Serialize)]
struct QuerySteps {
    name: String,
    group: Option<String>,
    kafka_cluster: String,
    checkpoint: String,
    steps: Vec<Line>,
}

impl Checklist {
    pub fn new(format: Format, has_only_problems: bool) -> Self {
        let document = Document { version: 1, ..Document::default() };
        Self { format, has_only_problems, document, ..Self::default() }
    }

    pub fn add_configuration(&mut self, lines: impl IntoIterator<Item = Line>) {
        let lines = self.take_in(None, lines);
        self.document.configuration.extend(lines);
    }

    pub fn add_query(&mut self, it: &Identity, lines: Vec<Line>) {
        self.queries_checked += 1;
        let group = it.group.as_ref().map(|group| format!(" -> group {group}"));
        let heading = format!("{}{}", it.checkpoint, group.unwrap_or_default());
        let steps = self.take_in(Some(&heading), lines);
        self.document.queries.extend((!steps.is_empty()).then(|| QuerySteps {
            name: printable(&it.name),
            group: it.group.as_deref().map(printable),
            kafka_cluster: printable(&it.cluster),
            checkpoint: printable(&it.checkpoint),
            steps,
        }));
    }

    pub fn add_replicas(&mut self, group: &str, lines: Vec<Line>) {
        self.document.replicas = self.take_in(Some(&format!("replicas -> group {group}")), lines);
    }

    /// Returns whether every step passed. With `is_strict`, a warning about the configuration is a failure.
    pub fn finish(self, is_strict: bool) -> bool {
        let Document { failures, warnings, .. } = self.document;
        let tally = format!("{}, {}", count(failures, "failure"), count(warnings, "warning"));
        match (self.format, self.queries_checked) {
            (Format::Json, _) => {
                output::print(&serde_json::to_string(&self.document).expect("every key is text"));
            }
            // Nothing else would show how much was looked at.
            (_, checked @ 1..) if self.has_only_problems => {
                self.print_heading(&format!("{tally} in {}.", count(checked, "checkpoint")));
            }
            _ => self.print_heading(&format!("{tally}.")),
        }
        failures == 0 && !(is_strict && self.has_doubtful_configuration)
    }

    /// Counts the lines and prints a table's. Returns those that the JSON needs.
    fn take_in(
        &mut self,
        heading: Option<&str>,
        lines: impl IntoIterator<Item = Line>,
    ) -> Vec<Line> {
        let is_problem = |line: &Line| matches!(line.verdict, Verdict::Failed | Verdict::Warning);
        let lines = lines.into_iter().filter(|line| !self.has_only_problems || is_problem(line));
        let lines: Vec<_> = lines.collect();
        for line in &lines {
            self.document.failures += usize::from(line.verdict == Verdict::Failed);
            self.document.warnings += usize::from(line.verdict == Verdict::Warning);
            self.has_doubtful_configuration |=
                line.verdict == Verdict::Warning && line.step == CONFIGURATION.0;
        }
        if self.format == Format::Json || lines.is_empty() {
            return lines;
        }
        heading.into_iter().for_each(|heading| self.print_heading(heading));
        lines.iter().for_each(|line| output::print(&line.to_string()));
        self.has_printed = true;
        Vec::new()
    }

    fn print_heading(&self, text: &str) {
        let gap = if self.has_printed { "\n" } else { "" };
        output::print(&format!("{gap}{}", printable(text)));
    }
}

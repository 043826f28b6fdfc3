//! The checklist: what each step found, and how it is printed.

use std::fmt;

use crate::cli::output;
use crate::problem::Problem;
use crate::text::{count, printable};

#[derive(Clone, Copy, PartialEq)]
enum Verdict {
    Ok,
    Note,
    Skipped,
    Warning,
    Failed,
}

#[derive(Clone)]
pub struct Line {
    verdict: Verdict,
    step: &'static str,
    what: String,
    next: Option<String>,
}

/// One step of the checklist, by its name.
#[derive(Clone, Copy)]
pub struct Step(&'static str);

pub const CONFIGURATION: Step = Step("configuration");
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
        self.line(Verdict::Warning, &problem.what, Some(problem.next))
    }

    pub fn warning_in_words(self, what: &str, next: &str) -> Line {
        self.line(Verdict::Warning, what, Some(printable(next)))
    }

    pub fn failed(self, problem: Problem) -> Line {
        self.line(Verdict::Failed, &problem.what, Some(problem.next))
    }

    fn line(self, verdict: Verdict, what: &str, next: Option<String>) -> Line {
        Line { verdict, step: self.0, what: printable(what), next }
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

/// Prints lines as they come, and counts what went wrong.
#[derive(Default)]
pub struct Checklist {
    pub failures: usize,
    warnings: usize,
}

impl Checklist {
    pub fn heading(&self, text: &str) {
        output::print(&format!("\n{}", printable(text)));
    }

    pub fn add(&mut self, lines: impl IntoIterator<Item = Line>) {
        for line in lines {
            self.failures += usize::from(line.verdict == Verdict::Failed);
            self.warnings += usize::from(line.verdict == Verdict::Warning);
            output::print(&line.to_string());
        }
    }

    pub fn finish(&self) {
        let (failures, warnings) =
            (count(self.failures, "failure"), count(self.warnings, "warning"));
        self.heading(&format!("{failures}, {warnings}."));
    }
}

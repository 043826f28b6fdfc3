//! `lag`: where each job stands, from its checkpoint and the log. It never writes to a group.

mod fit;
mod table;

use std::io::{IsTerminal, stderr, stdout};
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use clap::Args;
use terminal_size::terminal_size_of;
use tokio::sync::mpsc;
use tokio::time::sleep;
use tracing::{error, error_span, warn};
use unicode_width::UnicodeWidthStr;

use super::flags::QueryFlags;
use super::names::Names;
use super::output::{self, Format};
use crate::daemon::{Daemon, RealConnector};
use crate::group::Mode;
use crate::problem::{Problem, Reason};
use crate::report::{Choice, QueryState, QueryStatus, Report, Reporter};
use crate::text::printable;

const WATCH_EVERY: Duration = Duration::from_secs(2);
const PROGRESS_EVERY: Duration = Duration::from_secs(1);
const CLEAR_LINE: &str = "\x1b[K";
const CLEAR_SCREEN: &str = "\x1b[H\x1b[2J";
const MORE_HELP: &str = "A job's or a group's name works as a query's does. Every word of --filter must \
    match, and one such as team=ml must match a label exactly.";

#[derive(Args)]
#[command(after_help = MORE_HELP)]
#[command(mut_arg("checkpoints", |argument| argument.help(
    "A job's checkpointLocation, a glob over many, or the name of one of the configuration's queries"
)))]
pub struct Arguments {
    #[command(flatten)]
    queries: QueryFlags,
    /// Show only the queries with this text in a name, group, cluster, checkpoint, label or topic
    #[arg(long, value_name = "TEXT", env = "SPARK_OFFSET_SYNC_FILTER")]
    filter: Option<String>,
    /// Show only the queries in this state
    #[arg(long, env = "SPARK_OFFSET_SYNC_STATE")]
    state: Option<QueryState>,
    /// A table for people, or one line of JSON
    #[arg(long, default_value = "table", env = "SPARK_OFFSET_SYNC_FORMAT")]
    format: Format,
    /// Add a table with a row for each partition, which JSON always has
    #[arg(long, env = "SPARK_OFFSET_SYNC_PARTITIONS")]
    partitions: bool,
    /// Print again every 2 seconds, until interrupted
    #[arg(long, env = "SPARK_OFFSET_SYNC_WATCH")]
    pub watch: bool,
}

/// What to show of a report, and how.
struct View {
    names: Names,
    choice: Choice,
    format: Format,
    with_partitions: bool,
}

pub async fn run(arguments: Arguments) -> Result<ExitCode, Problem> {
    let Arguments { queries, filter, state, format, partitions, watch } = arguments;
    let (config, names) = Names::load_config(&queries.into())?;
    let choice = Choice { filter: filter.unwrap_or_default(), state, ..Choice::default() };
    let view = View { names, choice, format, with_partitions: partitions };
    let daemon = Daemon::new(config, Mode::Observe, RealConnector::default())?;
    if watch {
        print_for_ever(daemon, &view).await;
        return Ok(ExitCode::SUCCESS);
    }
    print_once(&daemon, &view).await
}

async fn print_once(daemon: &Daemon, view: &View) -> Result<ExitCode, Problem> {
    let (registry, reporter) = (daemon.registry(), Reporter::new(daemon.registry()));
    let progress = || {
        let read = registry.statuses().filter(|(_, it)| it.syncs > 0).count();
        let (all, dated) = (registry.count(), reporter.measured());
        format!("Read {read} of {all} checkpoints, and dated the lag of {dated}")
    };
    let (mut report, notices) = with_progress(progress, async {
        let pass = daemon.once().await;
        (reporter.clone().report_once(pass.statuses).await, pass.notices)
    })
    .await;
    notices.iter().for_each(|notice| warn!(reason = notice.reason.as_str(), "{notice}"));
    view.names.keep_in(&mut report).map_or(Ok(()), Err)?;

    // A failing query may be in any state, so --state hides neither its problem nor its exit code.
    let in_any_state = Choice { state: None, ..view.choice.clone() };
    let failing = chosen(&report, &in_any_state).into_iter();
    let failing: Vec<_> = failing.filter(|query| query.problem.is_some()).collect();
    let others = chosen(&report, &view.choice).into_iter().filter(|it| it.problem.is_none());
    failing.iter().copied().chain(others).for_each(log_problems);
    let code = if failing.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE };
    output::print(&view.render(report));
    Ok(code)
}

async fn print_for_ever(daemon: Daemon, view: &View) {
    let (_no_reloads, reloads) = mpsc::channel(1);
    let reporter = Reporter::new(daemon.registry());
    tokio::spawn(reporter.clone().run(true));
    let print = async {
        let mut was_unknown = false;
        loop {
            sleep(WATCH_EVERY).await;
            let mut report = reporter.report();
            // A later scan may still find the name, so the watch goes on.
            let unknown = view.names.keep_in(&mut report).filter(|_| report.is_complete);
            if let Some(problem) = unknown.as_ref().filter(|_| !was_unknown) {
                warn!(reason = problem.reason.as_str(), "{problem}");
            }
            was_unknown = unknown.is_some();
            output::print(&match view.format {
                Format::Table if stdout().is_terminal() => {
                    let mut notes = table::notes(&chosen(&report, &view.choice));
                    notes.extend(unknown.map(|problem| problem.to_string()));
                    screenful(&format!("{}\n\n{notes}", view.render(report)))
                }
                Format::Table => view.render(report) + "\n",
                Format::Json => view.render(report),
            });
        }
    };
    daemon.run(reloads, print).await;
}

impl View {
    fn render(&self, report: Report) -> String {
        match self.format {
            Format::Table => {
                let width = terminal_size_of(stdout()).map(|(width, _)| width.0.into());
                table::render(&chosen(&report, &self.choice), self.with_partitions, width)
            }
            Format::Json => Arc::new(report).json(self.choice.clone()).collect(),
        }
    }
}

fn chosen<'a>(report: &'a Report, choice: &Choice) -> Vec<&'a QueryStatus> {
    report.queries.iter().filter(|query| choice.admits(query)).collect()
}

/// On a terminal, keeps one line up to date while slow `work` runs.
async fn with_progress<T>(progress: impl Fn() -> String, work: impl Future<Output = T>) -> T {
    let show = async {
        loop {
            sleep(PROGRESS_EVERY).await;
            // The cursor goes back, so that a log line takes the place of this one.
            eprint!("{CLEAR_LINE}{}\r", progress());
        }
    };
    if !stderr().is_terminal() {
        return work.await;
    }
    let outcome = tokio::select! {
        outcome = work => outcome,
        never = show => never,
    };
    eprint!("{CLEAR_LINE}");
    outcome
}

/// The tasks' own log is off, since it would also tell of the queries that are not shown.
fn log_problems(status: &QueryStatus) {
    let identity = status.identity();
    let [query, cluster] = [&identity.name, &identity.cluster].map(|it| printable(it));
    let _named = error_span!("lag", %query, %cluster).entered();
    if let Some(problem) = &status.problem {
        error!(reason = problem.reason.as_str(), "{problem}");
    }
    if let Some(it) = &status.diagnosis {
        warn!(cause = it.cause, "the job is stalled: {it}");
    }
    for warning in &status.warnings {
        warn!(reason = warning.reason.as_str(), "{warning}");
    }
    // That warning has given the same advice.
    if let Some(it) = status.bottleneck.filter(|_| !status.has(Reason::MaxLagExceeded)) {
        warn!(cause = it.as_str(), "the job is held back. {}", it.advice());
    }
}

/// The worst rows come first, so they must not scroll away.
fn screenful(text: &str) -> String {
    let (width, height) =
        terminal_size_of(stdout()).map_or((80, 24), |(width, height)| (width.0, height.0));
    let mut room = usize::from(height).saturating_sub(1);
    let lines = text.trim_end().lines().map_while(|line| {
        room = room.checked_sub(line.width().div_ceil(width.max(1).into()).max(1))?;
        Some(line)
    });
    format!("{CLEAR_SCREEN}{}", lines.collect::<Vec<_>>().join("\n"))
}

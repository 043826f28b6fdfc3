//! `lag`: where each job stands, from its checkpoint and the log. It never writes to a group.

use std::io::{IsTerminal, stderr, stdout};
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use clap::{Args, ValueEnum};
use terminal_size::terminal_size;
use tokio::sync::mpsc;
use tokio::time::sleep;
use tracing::warn;
use unicode_width::UnicodeWidthStr;

use super::flags::QueryFlags;
use super::{lag_table, output};
use crate::config::Config;
use crate::daemon::{Daemon, RealConnector};
use crate::problem::Problem;
use crate::report::{Choice, QueryState, Report, Reporter};
use crate::task::Mode;
use crate::text::printable;

const WATCH_EVERY: Duration = Duration::from_secs(2);
const PROGRESS_EVERY: Duration = Duration::from_secs(1);
const CLEAR_LINE: &str = "\x1b[K";
const CLEAR_SCREEN: &str = "\x1b[H\x1b[2J";

#[derive(Args)]
pub struct Arguments {
    #[command(flatten)]
    queries: QueryFlags,
    /// A table for people, or one line of JSON
    #[arg(long, default_value = "table", env = "SPARK_OFFSET_SYNC_FORMAT")]
    format: Format,
    /// Add a table with a row for each partition, which JSON always has
    #[arg(long, env = "SPARK_OFFSET_SYNC_PARTITIONS")]
    partitions: bool,
    /// Print again every 2 seconds, until interrupted
    #[arg(long, env = "SPARK_OFFSET_SYNC_WATCH")]
    watch: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    Table,
    Json,
}

pub async fn run(arguments: Arguments) -> Result<ExitCode, Problem> {
    let Arguments { queries, format, partitions, watch } = arguments;
    let daemon =
        Daemon::new(Config::load(&queries.into())?, Mode::Observe, RealConnector::default())?;
    let reporter = Reporter::new(daemon.registry());
    let render = |report: Report| match format {
        Format::Table => lag_table::render(&report, partitions),
        Format::Json => Arc::new(report).json(Choice::default()).collect(),
    };
    if !watch {
        let (registry, measuring) = (daemon.registry(), reporter.clone());
        let progress = || {
            let (read, all) =
                (registry.statuses().filter(|(_, it)| it.syncs > 0).count(), registry.count());
            format!(
                "Read {read} of {all} checkpoints, and dated the lag of {}",
                measuring.measured()
            )
        };
        let report = with_progress(progress, async {
            reporter.report_once(daemon.once().await.statuses).await
        })
        .await;
        let has_failed = report.queries.iter().any(|query| query.state == QueryState::Failing);
        log_news(&report);
        output::print(&render(report));
        return Ok(if has_failed { ExitCode::FAILURE } else { ExitCode::SUCCESS });
    }

    let (_no_reloads, reloads) = mpsc::channel(1);
    tokio::spawn(reporter.clone().run());
    let print_for_ever = async {
        loop {
            sleep(WATCH_EVERY).await;
            let report = reporter.report();
            output::print(&match format {
                Format::Table if stdout().is_terminal() => {
                    let notes = lag_table::notes(&report);
                    screenful(&format!("{}\n\n{notes}", render(report)))
                }
                Format::Table => render(report) + "\n",
                Format::Json => render(report),
            });
        }
    };
    daemon.run(reloads, print_for_ever).await;
    Ok(ExitCode::SUCCESS)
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

/// Tasks log their own problems. These are the ones that only the report shows.
fn log_news(report: &Report) {
    for query in &report.queries {
        let published = &query.facts.published;
        let logged: Vec<_> =
            published.problem.as_deref().into_iter().chain(&published.warnings).collect();
        for problem in query.problem.iter().chain(&query.warnings) {
            if !logged.contains(&problem) {
                let reason = problem.reason.as_str();
                warn!(query = %printable(&published.identity.name), reason, "{problem}");
            }
        }
        if let Some(diagnosis) =
            query.diagnosis.as_ref().filter(|it| Some(*it) != published.diagnosis.as_ref())
        {
            warn!(query = %printable(&published.identity.name), "{}", diagnosis.next);
        }
    }
}

/// The worst rows come first, so they must not scroll away.
fn screenful(text: &str) -> String {
    let (width, height) = terminal_size().map_or((80, 24), |(width, height)| (width.0, height.0));
    let mut room = usize::from(height).saturating_sub(1);
    let lines = text.trim_end().lines().map_while(|line| {
        room = room.checked_sub(line.width().div_ceil(width.max(1).into()).max(1))?;
        Some(line)
    });
    format!("{CLEAR_SCREEN}{}", lines.collect::<Vec<_>>().join("\n"))
}

//! Logs, which go to stderr.

use std::io::{IsTerminal, Write, stderr};

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, ValueEnum};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::log_queue;
use crate::problem::Problem;

#[derive(Args)]
#[command(next_help_heading = "Logs")]
#[group(skip)]
pub struct Arguments {
    /// The least severe messages to log
    #[arg(
        long,
        global = true,
        value_name = "LEVEL",
        default_value = "info",
        ignore_case = true,
        env = "SPARK_OFFSET_SYNC_LOG_LEVEL",
        value_parser = PossibleValuesParser::new(["error", "warn", "info", "debug", "trace"])
            .try_map(|level| level.parse::<LevelFilter>())
    )]
    log_level: LevelFilter,
    /// The form of each log line
    #[arg(
        long,
        global = true,
        value_name = "FORMAT",
        default_value = "text",
        env = "SPARK_OFFSET_SYNC_LOG_FORMAT"
    )]
    log_format: Format,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    Text,
    Json,
}

impl Arguments {
    pub fn start(&self, silences_tasks: bool) {
        let level = self.log_level;
        // Libraries stay silent at every level: their messages can hold credentials.
        let of_tasks =
            if silences_tasks && level <= LevelFilter::INFO { LevelFilter::OFF } else { level };
        let of_module = |name| (format!("{}::{name}", env!("CARGO_CRATE_NAME")), of_tasks);
        let targets = Targets::new()
            .with_target(env!("CARGO_CRATE_NAME"), level)
            .with_targets(["task", "group", "logged_problem", "daemon"].map(of_module));
        let ours = tracing_subscriber::registry().with(targets);
        let lines = tracing_subscriber::fmt::layer()
            .with_writer(log_queue::writer)
            .with_target(false)
            .log_internal_errors(false);
        let has_colours = stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none();
        match self.log_format {
            Format::Text => ours.with(lines.with_ansi(has_colours)).init(),
            Format::Json => {
                ours.with(lines.json().flatten_event(true).with_span_list(false)).init()
            }
        }
    }

    /// The last words of a command that failed.
    pub fn fatal(&self, problem: &Problem) {
        let text = format!("error: {}\n{}\n", problem.what, problem.next);
        match self.log_format {
            Format::Text => _ = log_queue::writer().write_all(text.as_bytes()),
            Format::Json => tracing::error!(reason = problem.reason.as_str(), "{problem}"),
        }
    }
}

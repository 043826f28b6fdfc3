//! Logs, which go to stderr.

use std::io::{IsTerminal, stderr};

use clap::{Args, ValueEnum};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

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
        env = "SPARK_OFFSET_SYNC_LOG_LEVEL"
    )]
    log_level: Level,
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

#[derive(Clone, Copy, ValueEnum)]
enum Level {
    Error,
    Warn,
    Info,
    Debug,
    Trace,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    Text,
    Json,
}

impl Arguments {
    pub fn start(&self, silences_tasks: bool) {
        let level = match self.log_level {
            Level::Error => LevelFilter::ERROR,
            Level::Warn => LevelFilter::WARN,
            Level::Info => LevelFilter::INFO,
            Level::Debug => LevelFilter::DEBUG,
            Level::Trace => LevelFilter::TRACE,
        };
        // Libraries stay silent at every level: their messages can hold credentials.
        let of_tasks =
            if silences_tasks && level <= LevelFilter::INFO { LevelFilter::OFF } else { level };
        let targets = Targets::new()
            .with_target(env!("CARGO_CRATE_NAME"), level)
            .with_target(concat!(env!("CARGO_CRATE_NAME"), "::task"), of_tasks)
            .with_target(concat!(env!("CARGO_CRATE_NAME"), "::group"), of_tasks)
            .with_target(concat!(env!("CARGO_CRATE_NAME"), "::logged_problem"), of_tasks)
            .with_target(concat!(env!("CARGO_CRATE_NAME"), "::daemon"), of_tasks);
        let ours = tracing_subscriber::registry().with(targets);
        let lines = tracing_subscriber::fmt::layer()
            .with_writer(stderr)
            .with_target(false)
            .log_internal_errors(false);
        match self.log_format {
            Format::Text => ours
                .with(
                    lines.with_ansi(
                        stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none(),
                    ),
                )
                .init(),
            Format::Json => {
                ours.with(lines.json().flatten_event(true).with_span_list(false)).init()
            }
        }
    }

    /// The last words of a command that failed.
    pub fn fatal(&self, problem: &Problem) {
        match self.log_format {
            Format::Text => eprintln!("error: {}\n{}", problem.what, problem.next),
            Format::Json => tracing::error!(reason = problem.reason.as_str(), "{problem}"),
        }
    }
}

//! The command line: one file for each subcommand.

mod allocator;
mod check;
mod flags;
mod forget;
mod groups;
mod inspect;
mod lag;
mod logging;
mod manual;
mod names;
mod output;
mod run;
mod systemd;
mod variables;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::problem::{Problem, Reason};
use crate::{log_queue, panics};

/// `EX_CONFIG`, which tells systemd that a restart will not help.
const BAD_CONFIGURATION: u8 = 78;

/// Makes Spark Structured Streaming jobs visible to Kafka lag monitors.
///
/// It reads each job's checkpoint and commits the offsets of the newest finished batch to a
/// consumer group. The groups are for monitoring only: Spark never resumes from them.
#[derive(Parser)]
#[command(version, max_term_width = 100, after_long_help = EXIT_CODES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    logging: logging::Arguments,
}

const EXIT_CODES: &str =
    "Exit codes: 0 done, 1 a query or check failed, 2 bad usage, 78 bad configuration.";

#[derive(Subcommand)]
enum Command {
    /// Commit each finished batch's offsets to a consumer group, until stopped
    Run(run::Arguments),
    /// Show how far behind each job is, without committing anything
    Lag(lag::Arguments),
    /// Try each step of a sync without writing, and say how to fix what fails
    Check(check::Arguments),
    /// Show what a checkpoint says, or where a new one should start
    Inspect(inspect::Arguments),
    /// List the groups that this program wrote, and those that are left over
    Groups(groups::Arguments),
    /// Delete consumer groups that this program wrote
    Forget(forget::Arguments),
    /// Write man pages and shell completions
    #[command(hide = true)]
    Manual(manual::Arguments),
}

/// Runs the program with the process's arguments.
pub fn main() -> ExitCode {
    allocator::share_one_heap();
    let matches = variables::make_lenient(Cli::command()).get_matches();
    let cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    if matches!(cli.command, Command::Run(_)) {
        log_queue::open();
    }
    // These commands print what the tasks would log.
    cli.logging.start(match &cli.command {
        Command::Lag(arguments) => !arguments.watch,
        command => matches!(command, Command::Check(_) | Command::Groups(_)),
    });
    let names = std::env::vars_os().map(|(name, _)| name.to_string_lossy().into_owned());
    for note in variables::near_misses(&Cli::command(), names) {
        tracing::warn!("{}", crate::text::printable(&note));
    }
    panics::install_hook();
    // Keeps OpenSSL from cleaning up at exit under librdkafka's running threads.
    openssl::init();
    // The work is waiting, so two threads are enough on a machine of any size.
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(2)
        .thread_name(panics::ASYNC_THREAD)
        .enable_all()
        .build();
    let runtime = runtime.expect("threads can be started");
    let outcome = runtime.block_on(async {
        match cli.command {
            Command::Run(arguments) => run::run(arguments).await,
            Command::Lag(arguments) => lag::run(arguments).await,
            Command::Check(arguments) => check::run(arguments).await,
            Command::Inspect(arguments) => inspect::run(arguments).await,
            Command::Groups(arguments) => groups::run(arguments).await,
            Command::Forget(arguments) => forget::run(arguments).await,
            Command::Manual(arguments) => manual::run(arguments, &Cli::command()),
        }
    });
    // A thread that is blocked on a hung mount must not keep the process alive.
    runtime.shutdown_background();
    let code = outcome.unwrap_or_else(|problem: Problem| {
        cli.logging.fatal(&problem);
        match problem.reason {
            Reason::Configuration => BAD_CONFIGURATION.into(),
            _ => ExitCode::FAILURE,
        }
    });
    log_queue::close();
    code
}

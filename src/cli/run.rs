//! `run`: the daemon.

use std::net::SocketAddr;
use std::panic::catch_unwind;
use std::process::ExitCode;

use clap::Args;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::mpsc;
use tracing::info;

use super::flags::QueryFlags;
use super::systemd;
use crate::config::{Config, Flags, parse_listen};
use crate::daemon::{Daemon, RealConnector};
use crate::group::Mode;
use crate::http::Server;
use crate::panics;
use crate::problem::Problem;
use crate::report::Reporter;

#[derive(Args)]
pub struct Arguments {
    #[command(flatten)]
    queries: QueryFlags,
    /// Sync each query once and exit; with 1 if any failed
    #[arg(long, env = "SPARK_OFFSET_SYNC_ONCE")]
    once: bool,
    /// Log what would be committed, and commit nothing
    #[arg(long, env = "SPARK_OFFSET_SYNC_DRY_RUN")]
    dry_run: bool,
    /// Overwrite someone else's offsets in the group, at start only
    #[arg(long, env = "SPARK_OFFSET_SYNC_TAKE_OVER")]
    take_over: bool,
    /// Join each group, for monitors that hide groups without members
    #[arg(long, env = "SPARK_OFFSET_SYNC_MEMBER")]
    member: bool,
    /// Serve metrics and the status page here, such as 127.0.0.1:9464
    #[arg(long, value_name = "ADDR", env = "SPARK_OFFSET_SYNC_LISTEN", value_parser = parse_listen)]
    listen: Option<SocketAddr>,
}

pub async fn run(arguments: Arguments) -> Result<ExitCode, Problem> {
    let Arguments { queries, once, dry_run, take_over, member, listen } = arguments;
    let flags = Flags { take_over, member, listen, ..queries.into() };
    let mode = if dry_run { Mode::DryRun } else { Mode::Commit };
    if once {
        let statuses = Daemon::new(Config::load(&flags)?, mode, RealConnector::default())?
            .once()
            .await
            .statuses;
        let has_failed = statuses.iter().any(|(_, status)| status.problem.is_some());
        return Ok(if has_failed { ExitCode::FAILURE } else { ExitCode::SUCCESS });
    }

    let [mut terminate, mut interrupt, hangup] =
        [SignalKind::terminate(), SignalKind::interrupt(), SignalKind::hangup()]
            .map(|kind| signal(kind).expect("signals can be caught"));
    let config = Config::load(&flags)?;
    let server = Server::bind(&config).await?;
    let daemon = Daemon::new(config, mode, RealConnector::default())?;
    let reporter = Reporter::new(daemon.registry());
    let _reporting = panics::spawn_vital(reporter.clone().run(server.is_some()));
    let _serving = server.map(|server| server.serve(daemon.registry(), reporter));
    info!(version = env!("CARGO_PKG_VERSION"), "started");
    systemd::ready(daemon.registry());
    let stop = async {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        info!("stopping");
        systemd::stopping();
    };
    daemon.run(reloads(hangup, flags), stop).await;
    Ok(ExitCode::SUCCESS)
}

/// Loads the configuration at each SIGHUP, off the threads that sync.
fn reloads(mut hangup: Signal, flags: Flags) -> mpsc::Receiver<Result<Config, Problem>> {
    let (sender, receiver) = mpsc::channel(1);
    tokio::spawn(async move {
        while hangup.recv().await.is_some() {
            let (flags, sender) = (flags.clone(), sender.clone());
            let _ = tokio::task::spawn_blocking(move || {
                let load =
                    || catch_unwind(|| Config::load(&flags)).unwrap_or_else(|_| Err(panics::bug()));
                systemd::while_reloading(|| sender.blocking_send(load()).is_ok())
            })
            .await;
        }
    });
    receiver
}

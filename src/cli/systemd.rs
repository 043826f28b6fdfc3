//! Keeps systemd informed, for `Type=notify`. Outside systemd, nothing here does anything.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use sd_notify::NotifyState;
use tracing::debug;

use crate::task::{Registry, Status};
use crate::text::printable;

const STATUS_INTERVAL: Duration = Duration::from_secs(5);

/// systemd drops a message of over 4 KiB, and a name can be as long as a path.
const MAX_NAME_CHARS: usize = 100;

/// Reports ready at once, so that no outage of Kafka holds up the boot. From then on it feeds the
/// watchdog for as long as the daemon's loop turns, and keeps the status line current.
pub fn ready(registry: Arc<Registry>) {
    if std::env::var_os("NOTIFY_SOCKET").is_none() {
        return;
    }
    notify(&[NotifyState::Ready]);
    let watchdog = sd_notify::watchdog_enabled();
    let pause = watchdog.map_or(STATUS_INTERVAL, |limit| STATUS_INTERVAL.min(limit / 3));
    tokio::spawn(async move {
        loop {
            if watchdog.is_some() && registry.is_alive() {
                notify(&[NotifyState::Watchdog]);
            }
            let statuses: Vec<_> =
                registry.statuses().into_iter().map(|(_, status)| status).collect();
            let mut line = status_line(&statuses);
            if registry.was_reload_refused.load(Ordering::Relaxed) {
                line += ". The last reload was refused: see the journal";
            }
            notify(&[NotifyState::Status(&line)]);
            tokio::time::sleep(pause).await;
        }
    });
}

/// Tells systemd that a reload lasts as long as `reload` runs.
pub fn while_reloading<T>(reload: impl FnOnce() -> T) -> T {
    if let Ok(now) = NotifyState::monotonic_usec_now() {
        notify(&[NotifyState::Reloading, now]);
    }
    let outcome = reload();
    notify(&[NotifyState::Ready]);
    outcome
}

pub fn stopping() {
    notify(&[NotifyState::Stopping]);
}

fn notify(states: &[NotifyState]) {
    if let Err(error) = sd_notify::notify(states) {
        debug!("cannot notify systemd: {error}");
    }
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Starting,
    Syncing,
    Retired,
    Stalled,
    Failing,
}

impl State {
    const NAMES: [(Self, &str); 5] = [
        (Self::Syncing, "syncing"),
        (Self::Starting, "starting"),
        (Self::Retired, "retired"),
        (Self::Stalled, "stalled"),
        (Self::Failing, "failing"),
    ];

    fn of(status: &Status) -> Self {
        if status.problem.is_some() {
            Self::Failing
        } else if status.is_retired {
            Self::Retired
        } else if status.pace.is_some_and(|pace| pace.is_stalled) {
            Self::Stalled
        } else if status.last_success.is_some() {
            Self::Syncing
        } else {
            Self::Starting
        }
    }
}

fn status_line(statuses: &[Status]) -> String {
    if statuses.is_empty() {
        return "No queries".into();
    }
    let counts = State::NAMES.iter().filter_map(|(state, name)| {
        let count = statuses.iter().filter(|status| State::of(status) == *state).count();
        (count > 0).then(|| format!("{count} {name}"))
    });
    let first_failure = statuses.iter().find_map(|status| {
        let reason = status.problem.as_ref()?.reason.as_str();
        let name: String = printable(&status.name).chars().take(MAX_NAME_CHARS).collect();
        Some(format!(" ({name}: {reason})"))
    });
    let counts = counts.collect::<Vec<_>>().join(", ");
    format!("Queries: {counts}{}", first_failure.unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use std::time::SystemTime;

    use super::*;
    use crate::problem::{Problem, Reason};
    use crate::task::Pace;

    fn syncing() -> Status {
        Status { last_success: Some(SystemTime::UNIX_EPOCH), ..Status::default() }
    }

    fn failing(name: &str) -> Status {
        let problem = Problem::new(Reason::StoreDenied, "denied", "Ask");
        Status { name: name.into(), problem: Some(problem), ..syncing() }
    }

    #[test]
    fn the_status_line_counts_each_state_and_names_the_first_failure() {
        let pace = Pace { stall_after: Duration::ZERO, is_stalled: true };
        let statuses = [
            failing("orders"),
            syncing(),
            Status::default(),
            Status { pace: Some(pace), ..syncing() },
            Status { is_retired: true, ..syncing() },
            failing("clicks"),
            syncing(),
        ];
        assert_eq!(
            status_line(&statuses),
            "Queries: 2 syncing, 1 starting, 1 retired, 1 stalled, 2 failing (orders: store_denied)"
        );
        assert_eq!(status_line(&[syncing()]), "Queries: 1 syncing");
        assert_eq!(status_line(&[]), "No queries");
    }

    #[test]
    fn a_folder_name_can_neither_add_a_notification_nor_overflow_one() {
        let line = status_line(&[failing(&format!("a\nSTOPPING=1{}", "注".repeat(5000)))]);
        assert!(line.contains(r"(a\nSTOPPING=1注") && line.len() < 512, "{line}");
    }
}

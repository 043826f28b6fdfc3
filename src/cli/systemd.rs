//! Keeps systemd informed, for `Type=notify`. Outside systemd, nothing here does anything.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use sd_notify::NotifyState;
use tracing::debug;

use crate::problem::Reason;
use crate::report::{QueryState, Reporter};
use crate::task::Registry;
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
    let reporter = Reporter::new(registry.clone());
    tokio::spawn(async move {
        loop {
            if watchdog.is_some() && registry.is_alive() {
                notify(&[NotifyState::Watchdog]);
            }
            let mut line = {
                let report = reporter.report();
                let failing = report.queries.first().and_then(|it| {
                    Some((&*it.facts.published.identity.name, it.problem.as_ref()?.reason))
                });
                status_line(&report.counts(), failing)
            };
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

/// A job that works and one that has caught up are alike here, so that the line holds still.
const WORDS: [(&str, &[QueryState]); 6] = [
    ("syncing", &[QueryState::Running, QueryState::CaughtUp]),
    ("starting", &[QueryState::Waiting]),
    ("without a Kafka source", &[QueryState::NoKafkaSource]),
    ("retired", &[QueryState::Retired]),
    ("stalled", &[QueryState::Stalled]),
    ("failing", &[QueryState::Failing]),
];

fn status_line(
    states: &BTreeMap<QueryState, usize>,
    first_failure: Option<(&str, Reason)>,
) -> String {
    if states.values().all(|count| *count == 0) {
        return "No queries".into();
    }
    let counts = WORDS.iter().filter_map(|(word, meant)| {
        let count: usize = meant.iter().filter_map(|state| states.get(state)).sum();
        (count > 0).then(|| format!("{count} {word}"))
    });
    let first_failure = first_failure.map(|(name, reason)| {
        let name: String = printable(name).chars().take(MAX_NAME_CHARS).collect();
        format!(" ({name}: {})", reason.as_str())
    });
    let counts = counts.collect::<Vec<_>>().join(", ");
    format!("Queries: {counts}{}", first_failure.unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_status_line_counts_each_state_and_names_the_first_failure() {
        let one_of_each =
            <QueryState as clap::ValueEnum>::value_variants().iter().map(|it| (*it, 1)).collect();
        assert_eq!(
            status_line(&one_of_each, Some(("orders", Reason::StoreDenied))),
            "Queries: 2 syncing, 1 starting, 1 without a Kafka source, 1 retired, 1 stalled, 1 failing (orders: store_denied)"
        );
        assert_eq!(status_line(&[(QueryState::CaughtUp, 1)].into(), None), "Queries: 1 syncing");
        assert_eq!(status_line(&[(QueryState::CaughtUp, 0)].into(), None), "No queries");
    }

    #[test]
    fn a_folder_name_can_neither_add_a_notification_nor_overflow_one() {
        let name = format!("a\nSTOPPING=1{}", "注".repeat(5000));
        let line =
            status_line(&[(QueryState::Failing, 1)].into(), Some((&name, Reason::StoreDenied)));
        assert!(line.contains(r"(a\nSTOPPING=1注") && line.len() < 512, "{line}");
    }
}

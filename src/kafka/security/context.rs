//! What a client reports while it runs: its logs, and why its connections fail.

use std::time::Duration;

use parking_lot::Mutex;
use rdkafka::ClientContext;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, ConsumerContext};
use rdkafka::error::KafkaError;

use super::diagnosis;
use super::redact::Redactor;
use crate::problem::{Problem, Reason};

pub struct Context {
    redactor: Redactor,
    connections: Mutex<Connections>,
}

#[derive(Default)]
struct Connections {
    has_worked: bool,
    failure: Option<Problem>,
}

/// Renews the login when it is due, and serves the client's events for `timeout`.
///
/// A renewal blocks, so call this from a plain thread, over and over.
pub fn poll(client: &BaseConsumer<Context>, timeout: Duration) {
    // The client subscribes to nothing, and its errors have reached the context already.
    let _ = client.poll(timeout);
}

impl Context {
    pub(super) fn new(redactor: Redactor) -> Self {
        Self { redactor, connections: Mutex::default() }
    }

    /// Why the newest connection attempts failed, if no broker has answered since.
    pub fn diagnosis(&self) -> Option<Problem> {
        self.connections.lock().failure.clone()
    }

    /// Notes that a broker answered.
    pub fn connected(&self) {
        *self.connections.lock() = Connections { has_worked: true, failure: None };
    }

    fn connection_failed(&self, line: &str) {
        let mut connections = self.connections.lock();
        let Some(problem) = diagnosis::explain(line, connections.has_worked) else { return };
        // One broker that is down must not hide that the others refuse the login.
        let is_login = |problem: &Problem| problem.reason == Reason::KafkaLogin;
        if is_login(&problem) || !connections.failure.as_ref().is_some_and(is_login) {
            connections.failure = Some(problem);
        }
    }
}

impl ClientContext for Context {
    fn log(&self, _: RDKafkaLogLevel, facility: &str, line: &str) {
        let line = self.redactor.clean(line);
        tracing::debug!(facility, "librdkafka: {line}");
        if facility == "FAIL" {
            self.connection_failed(&line);
        }
    }

    fn error(&self, _: KafkaError, reason: &str) {
        tracing::debug!("librdkafka: {}", self.redactor.clean(reason));
    }

    fn stats_raw(&self, _: &[u8]) {}
}

impl ConsumerContext for Context {}

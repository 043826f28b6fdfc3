//! Explains a failed connection from librdkafka's description, which is all that it offers.

use crate::problem::{Problem, Reason};

/// `line` is a FAIL log line, such as `ssl://host:9093/bootstrap: SSL handshake failed: ...`.
///
/// A peer that only hangs up may want another protocol or may be restarting. `has_worked` says
/// that these settings reached a broker before, which leaves the restart.
pub fn explain(line: &str, has_worked: bool) -> Option<Problem> {
    let Failure { broker, detail } = Failure::parse(line)?;
    let says = |words: &[&str]| words.iter().any(|word| detail.contains(word));
    let login = |what: String, next: &str| Some(Problem::new(Reason::KafkaLogin, what, next));
    let down = |what: String, next: &str| Some(Problem::new(Reason::KafkaUnavailable, what, next));

    if says(&["Failed to resolve"]) {
        return down(
            format!("cannot resolve the host name of {broker}"),
            "Check the bootstrap servers, and that this machine can resolve the brokers' \
             advertised.listeners",
        );
    }
    if says(&["Connection refused"]) {
        return down(
            format!("{broker} refused the connection"),
            "Check the host and port, and that the broker is running",
        );
    }
    if says(&["certificate verify failed"]) {
        return login(
            format!("the certificate of {broker} was not accepted"),
            "Add its authority to ssl.truststore.location",
        );
    }
    if says(&["SASL authentication error"]) {
        return login(format!("{broker} refused the login: {detail}"), "Check the credentials");
    }
    if !has_worked && says(&["connecting to a SSL listener?", "Invalid response size"]) {
        return login(
            format!("{broker} hung up on plaintext, so it probably expects TLS"),
            "Set security.protocol to SSL or SASL_SSL, or use the plaintext port",
        );
    }
    down(
        format!("the connection to {broker} failed: {detail}"),
        "Check that the broker is running, and that this machine can reach it",
    )
}

struct Failure<'a> {
    broker: &'a str,
    detail: &'a str,
}

impl<'a> Failure<'a> {
    fn parse(line: &'a str) -> Option<Self> {
        // The thread's name comes first, in brackets that an IPv6 address can nest in.
        let line = line
            .strip_prefix("[thrd:")
            .map_or(Some(line), |rest| rest.split_once("]: ").map(|(_, line)| line))?;
        let (name, mut detail) = line.split_once(": ")?;
        let mut broker = name.split_once("://").map_or(name, |(_, address)| address);
        broker = broker.split('/').next()?;
        // A connection with a role, such as GroupCoordinator, gives its address next.
        if !broker.contains(':') {
            (broker, detail) = detail.split_once(": ")?;
        }
        // The timing differs at each attempt, and a problem must stay equal to be logged once.
        let detail = detail.rsplit_once(" (after ").map_or(detail, |(detail, _)| detail);
        Some(Self { broker, detail })
    }
}

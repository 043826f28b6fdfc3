//! Explains a failed connection, starting from librdkafka's log line, which is all that it offers.

use openssl::x509::X509Ref;

use super::login::Login;
use super::probe::{self, Rejection};
use super::redact::Redactor;
use super::tls::{Tls, distinguished_name};
use crate::problem::{Problem, Reason};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Symptom {
    Unresolved,
    Refused,
    BrokerCertificate,
    ClientCertificate,
    NoSharedCipher,
    /// The peer hung up on the TLS greeting, or answered with something else.
    NoTlsAnswer,
    /// The peer hung up on the first Kafka request, or answered with something else.
    NoKafkaAnswer,
    /// The peer answered the first request, which needs no login, and then hung up.
    HungUp,
    Mechanism,
    NoTicket,
    Credentials,
    Other,
}

/// The first entry with a phrase that the line holds decides.
const PHRASES: [(Symptom, &[&str]); 10] = [
    (Symptom::Unresolved, &["Failed to resolve"]),
    (Symptom::Refused, &["Connection refused"]),
    (Symptom::BrokerCertificate, &["certificate verify failed", "Failed to verify broker"]),
    (
        Symptom::ClientCertificate,
        &[
            "alert certificate",
            "alert bad certificate",
            "alert unknown ca",
            "alert unsupported certificate",
        ],
    ),
    (
        Symptom::NoSharedCipher,
        &["alert handshake failure", "alert protocol version", "unsupported protocol"],
    ),
    (Symptom::NoTlsAnswer, &["SSL handshake failed"]),
    (Symptom::NoKafkaAnswer, &["Invalid response size"]),
    (Symptom::Mechanism, &["Unsupported SASL mechanism", "not valid in current SASL state"]),
    (
        Symptom::NoTicket,
        &[
            "No Kerberos credentials",
            "Ticket expired",
            "credential has expired",
            "No credentials cache",
        ],
    ),
    (
        Symptom::Credentials,
        &["SASL authentication error", "Failed to initialize SASL", "SASL authentication failure"],
    ),
];

#[derive(Debug, PartialEq)]
pub struct Failure<'a> {
    pub broker: &'a str,
    pub symptom: Symptom,
    detail: &'a str,
}

impl<'a> Failure<'a> {
    /// Reads a FAIL line, such as `ssl://host:9093/bootstrap: SSL handshake failed: ...`.
    pub fn parse(line: &'a str) -> Option<Self> {
        let (name, mut detail) = line.split_once(": ")?;
        let mut broker = name.split_once("://").map_or(name, |(_, address)| address);
        broker = broker.split('/').next()?;
        // A connection with a role, such as GroupCoordinator, gives its address next.
        if !broker.contains(':') {
            (broker, detail) = detail.split_once(": ")?;
        }
        // The timing differs at each attempt, and a problem must stay equal to be logged once.
        let (detail, timing) = detail.rsplit_once(" (after ").unwrap_or((detail, ""));
        let known = PHRASES.iter().find(|(_, phrases)| phrases.iter().any(|p| detail.contains(p)));
        let symptom = match known {
            Some((symptom, _)) => *symptom,
            None if !detail.contains("Disconnected") => Symptom::Other,
            None if timing.contains("in state APIVERSION_QUERY") => Symptom::NoKafkaAnswer,
            None if timing.contains("in state UP") => Symptom::HungUp,
            None => Symptom::Other,
        };
        Some(Self { broker, detail, symptom })
    }

    /// May connect to the broker to learn more, and then blocks for a few seconds at most.
    ///
    /// A peer that only hangs up may want other settings or may be restarting. `has_worked` says
    /// that these settings reached a broker before, which leaves the restart.
    pub fn explain(
        &self,
        tls: Option<&Tls>,
        login: Option<&Login>,
        has_worked: bool,
        redactor: &Redactor,
    ) -> Problem {
        let broker = self.broker;
        let detail = redactor.clean(self.detail);
        let down = |what: String, next: &str| Problem::new(Reason::KafkaUnavailable, what, next);
        match (self.symptom, tls, login) {
            (Symptom::Unresolved, ..) => down(
                format!("cannot resolve the host name of {broker}"),
                "Check the bootstrap servers, and that this machine can resolve the brokers' advertised.listeners",
            ),
            (Symptom::Refused, ..) => down(
                format!("{broker} refused the connection"),
                "Check the host and port, and that the broker is running",
            ),
            (Symptom::BrokerCertificate, Some(tls), _) => {
                broker_certificate(broker, probe::rejected_certificate(broker, tls))
            }
            (Symptom::ClientCertificate, Some(tls), _) => client_certificate(broker, tls),
            (Symptom::NoSharedCipher, ..) => Problem::login(
                format!("{broker} refused the TLS handshake"),
                "Check that both sides share a TLS version and a cipher suite, and whether it needs a client certificate",
            ),
            (Symptom::NoTlsAnswer, ..) if probe::speaks_plaintext(broker) => Problem::login(
                format!("{broker} speaks plaintext, but security.protocol asks for TLS"),
                "Use the broker's TLS port, or set security.protocol to PLAINTEXT or SASL_PLAINTEXT",
            ),
            (Symptom::NoKafkaAnswer, None, _) if probe::speaks_tls(broker) => Problem::login(
                format!("{broker} speaks TLS, but security.protocol asks for plaintext"),
                "Set security.protocol to SSL or SASL_SSL, in the file that --command-config names",
            ),
            (Symptom::HungUp, _, None) if !has_worked => Problem::login(
                format!("{broker} hung up on a client that had not logged in, so it expects SASL"),
                "Set security.protocol to SASL_SSL or SASL_PLAINTEXT, with sasl.mechanism and sasl.jaas.config",
            ),
            (Symptom::Mechanism, _, Some(login)) => mechanism(broker, login, &detail),
            (Symptom::NoTicket, ..) => Problem::login(
                format!("there is no valid Kerberos ticket to log in to {broker} with"),
                "Run kinit, or name a keytab and a principal in sasl.jaas.config",
            ),
            (Symptom::Credentials, ..) if detail.contains("No worthy mechs") => Problem::login(
                "Cyrus SASL has no GSSAPI module",
                "Install libsasl2-modules-gssapi-mit or cyrus-sasl-gssapi",
            ),
            (Symptom::Credentials, _, Some(login)) if !is_interruption(&detail) => {
                let why = detail.trim_start_matches("SASL authentication error: ");
                Problem::login(
                    format!("the {} login to {broker} failed: {why}", login.name()),
                    login.advice(),
                )
            }
            _ => down(
                format!("the connection to {broker} failed: {detail}"),
                "Check that it is a Kafka broker, that it is running, and that this machine can reach it",
            ),
        }
    }
}

/// A broker that stops in the middle of a login has not refused it.
fn is_interruption(detail: &str) -> bool {
    ["Broker transport failure", "Timed out"].iter().any(|phrase| detail.contains(phrase))
}

fn broker_certificate(broker: &str, rejection: Option<Rejection>) -> Problem {
    // OpenSSL's X509_V_ERR codes.
    const NOT_YET_VALID: i32 = 9;
    const EXPIRED: i32 = 10;
    const WRONG_NAME: [i32; 2] = [62, 64];

    let Some(Rejection { certificate, why }) = rejection else {
        return Problem::login(
            format!("the certificate of {broker} was not accepted"),
            "Check it against the trust store and ssl.crl.location",
        );
    };
    let subject = distinguished_name(certificate.subject_name());
    let shown = format!("the certificate {subject} that {broker} relies on");
    match why.as_raw() {
        EXPIRED => Problem::login(
            format!("{shown} expired on {}", certificate.not_after()),
            "Have it renewed, or correct this machine's clock",
        ),
        NOT_YET_VALID => Problem::login(
            format!("{shown} is not valid before {}", certificate.not_before()),
            "Check this machine's clock",
        ),
        code if WRONG_NAME.contains(&code) => Problem::login(
            format!(
                "the certificate of {broker} is for another host name: {}",
                names(&certificate).unwrap_or(subject)
            ),
            "Connect by a name in the certificate, or have this one added to it",
        ),
        _ => Problem::login(
            format!("the certificate of {broker} is not trusted: {}", why.error_string()),
            format!(
                "Add the root authority behind {} to ssl.truststore.location or ssl.ca.location",
                distinguished_name(certificate.issuer_name())
            ),
        ),
    }
}

fn names(certificate: &X509Ref) -> Option<String> {
    let names = certificate.subject_alt_names()?;
    let hosts: Vec<&str> = names.iter().filter_map(|name| name.dnsname()).collect();
    (!hosts.is_empty()).then(|| hosts.join(", "))
}

fn client_certificate(broker: &str, tls: &Tls) -> Problem {
    let Some(identity) = &tls.identity else {
        return Problem::login(
            format!("{broker} requires a client certificate"),
            "Set ssl.keystore.location and ssl.keystore.password",
        );
    };
    let refused = format!("{broker} refused the client certificate {}", identity.subject);
    match identity.expired_on() {
        Some(date) => Problem::login(
            format!("{refused}, which expired on {date}"),
            "Renew it, then send SIGHUP",
        ),
        None => Problem::login(
            refused,
            "Use one from an authority that the broker trusts, with its whole chain",
        ),
    }
}

fn mechanism(broker: &str, login: &Login, detail: &str) -> Problem {
    match detail.split_once("supported mechanisms: ") {
        Some((_, offered)) if detail.contains("Unsupported") => Problem::login(
            format!("{broker} does not offer {}, only {offered}", login.name()),
            "Change sasl.mechanism, or use another of the broker's ports",
        ),
        _ => Problem::login(
            format!("{broker} does not use SASL on this port"),
            "Use the broker's SASL port, or set security.protocol to SSL or PLAINTEXT",
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_gives_the_broker_and_drops_the_timing() {
        for line in [
            "ssl://[::1]:9093/bootstrap: Connect failed: Connection refused (after 1ms in state CONNECT)",
            "[::1]:9093/2: Connect failed: Connection refused (after 7ms in state CONNECT, 3 identical error(s) suppressed)",
            "GroupCoordinator: [::1]:9093: Connect failed: Connection refused (after 0ms in state CONNECT)",
        ] {
            let detail = "Connect failed: Connection refused";
            assert_eq!(
                Failure::parse(line),
                Some(Failure { broker: "[::1]:9093", symptom: Symptom::Refused, detail })
            );
        }
    }

    #[test]
    fn a_hang_up_is_blamed_on_the_settings_only_if_they_never_worked() {
        let line = "a:1/1: Disconnected: connection closed by peer (after 3ms in state UP)";
        let reason = |has_worked| {
            Failure::parse(line)
                .unwrap()
                .explain(None, None, has_worked, &Redactor::default())
                .reason
        };
        assert_eq!([reason(false), reason(true)], [Reason::KafkaLogin, Reason::KafkaUnavailable]);
    }
}

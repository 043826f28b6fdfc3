//! What goes on beside a running client: its logs, its renewals, and why its connections fail.

use std::time::{Duration, Instant, SystemTime};

use parking_lot::Mutex;
use rdkafka::ClientContext;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};
use rdkafka::error::KafkaError;

use super::diagnosis::{Failure, Symptom};
use super::login::{Login, Token};
use super::redact::Redactor;
use super::tls::Tls;
use super::{Access, ClientSettings};
use crate::clock::since_1970;
use crate::credentials::renewal::Renewal;
use crate::kafka::ffi;
use crate::problem::{Problem, Reason};

/// librdkafka repeats a lasting failure more often than this.
const FAILURE_STANDS_FOR: Duration = Duration::from_secs(90);

pub struct Context {
    settings: ClientSettings,
    /// Held while a renewal blocks, so apart from `health`, which the async threads read.
    renewal: Mutex<Renewal>,
    health: Mutex<Health>,
}

/// How the connections and the login have fared.
#[derive(Default)]
struct Health {
    has_worked: bool,
    connection: Option<Explained>,
    /// Why there is no token or ticket, which explains more than the refusals that follow.
    renewal: Option<Problem>,
    token_user: Option<String>,
    /// The configured secrets and the current token.
    redactor: Redactor,
}

struct Explained {
    broker: String,
    symptom: Symptom,
    problem: Problem,
    seen_at: Instant,
}

/// Renews the login when it is due, and waits up to `timeout` for the client's next event.
///
/// Either can block for seconds, so call this from a plain thread, over and over.
pub fn poll(client: &BaseConsumer<Context>, timeout: Duration) -> Option<ffi::Event> {
    client.context().renew_if_due(client);
    ffi::next_event(client.client(), timeout)
}

impl ClientSettings {
    /// `defaults` yield to the user's keys. Pass the client to [`poll`] for as long as it lives.
    pub fn create_client(
        &self,
        defaults: &[(&str, &str)],
    ) -> Result<BaseConsumer<Context>, Problem> {
        if let Some(Login::Kerberos(kerberos)) = &self.login {
            kerberos.refuse_foreign_ticket()?;
        }
        let health = Mutex::new(Health { redactor: self.redactor.clone(), ..Health::default() });
        let context = Context { settings: self.clone(), renewal: Mutex::default(), health };
        self.native(defaults).create_with_context(context).map_err(|error| {
            let why = match error {
                KafkaError::ClientConfig(_, _, key, _) => format!("the value of {key} is refused"),
                other => self.redactor.clean(&other.to_string()),
            };
            Problem::configuration(
                format!("cannot create a Kafka client for {}: {why}", self.bootstrap_server),
                "Correct the cluster's properties",
            )
        })
    }
}

impl Context {
    /// Why there is no token or ticket. Else why the newest connection attempts failed, if no
    /// broker has answered since.
    pub fn diagnosis(&self) -> Option<Problem> {
        let health = self.health.lock();
        health.renewal.as_ref().or(health.connection.as_ref().map(|last| &last.problem)).cloned()
    }

    /// Notes that a broker answered.
    pub fn connected(&self) {
        let mut health = self.health.lock();
        health.has_worked = true;
        health.connection = None;
    }

    /// Whether a broker took the connection, and only then turned the client down.
    pub fn was_turned_down(&self) -> bool {
        let health = self.health.lock();
        health.connection.as_ref().is_some_and(|last| last.problem.reason == Reason::KafkaLogin)
    }

    pub fn access(&self) -> Access {
        let ClientSettings { bootstrap_server, tls, login, .. } = &self.settings;
        let user = match login {
            Some(login) => {
                login.user().map(str::to_owned).or(self.health.lock().token_user.clone())
            }
            None => Some(tls.as_ref().and_then(Tls::subject).unwrap_or("ANONYMOUS").into()),
        };
        let uses_iam = matches!(login, Some(Login::MskIam(_)));
        Access { bootstrap_server: bootstrap_server.clone(), user, uses_iam }
    }

    fn renew_if_due(&self, client: &BaseConsumer<Self>) {
        let Some(login) = &self.settings.login else { return };
        let mut renewal = self.renewal.lock();
        if !login.needs_renewal() || !renewal.is_due(SystemTime::now()) {
            return;
        }
        let outcome = login.renew(|token| self.use_token(client, token));
        let now = SystemTime::now();
        match outcome {
            Ok(valid_until) => {
                tracing::debug!(mechanism = login.name(), "login renewed");
                let mut health = self.health.lock();
                health.renewal = None;
                if renewal.is_failing() {
                    health.connection = None;
                }
                renewal.succeeded(now, Some(valid_until));
            }
            Err(problem) => {
                let problem = Problem { what: self.clean(&problem.what), ..problem };
                let holds = renewal.is_valid(now) || login.has_ticket();
                if holds && !renewal.is_failing() {
                    let reason = problem.reason.as_str();
                    tracing::warn!(reason, "the login still holds, but was not renewed: {problem}");
                }
                self.health.lock().renewal = (!holds).then_some(problem);
                renewal.failed(now);
            }
        }
    }

    fn use_token(&self, client: &BaseConsumer<Self>, token: Token) -> Result<(), Problem> {
        let Token { value, expires_at, user, extensions } = token;
        let mut health = self.health.lock();
        health.redactor = self.settings.redactor.clone();
        health.redactor.add(value.expose());
        health.token_user.clone_from(&user);
        drop(health);

        let millis = i64::try_from(since_1970(expires_at).as_millis()).unwrap_or(i64::MAX);
        let user = user.as_deref().unwrap_or("unknown");
        let set = ffi::set_oauth_token(client.client(), value.expose(), millis, user, &extensions);
        set.map_err(|why| {
            let what = format!("the token cannot be used: {why}");
            Problem::login(what, "Check its source, and this machine's clock")
        })
    }

    fn connection_failed(&self, failure: &Failure) {
        let ClientSettings { tls, login, .. } = &self.settings;
        // The first connection can come before the first ticket.
        if failure.symptom == Symptom::NoTicket && login.as_ref().is_some_and(Login::gets_tickets) {
            return;
        }
        let (has_worked, redactor) = {
            let mut health = self.health.lock();
            // The same trouble on the next broker is not news, and must not be logged as if it were.
            if let Some(last) = health.connection.as_mut().filter(|last| last.is_like(failure)) {
                last.seen_at = Instant::now();
                return;
            }
            (health.has_worked, health.redactor.clone())
        };
        let problem = failure.explain(tls.as_ref(), login.as_ref(), has_worked, &redactor);
        let mut health = self.health.lock();
        if health.connection.as_ref().is_none_or(|last| !last.outranks(&problem)) {
            let (broker, symptom) = (failure.broker.to_owned(), failure.symptom);
            health.connection =
                Some(Explained { broker, symptom, problem, seen_at: Instant::now() });
        }
    }

    fn clean(&self, text: &str) -> String {
        self.health.lock().redactor.clean(text)
    }
}

impl Explained {
    fn is_like(&self, failure: &Failure) -> bool {
        // These cover several causes, so a second look at the same broker may find another.
        let is_broad = failure.symptom == Symptom::BrokerCertificate
            || self.problem.reason == Reason::KafkaUnavailable && failure.symptom != Symptom::Other;
        self.symptom == failure.symptom && !(is_broad && self.broker == failure.broker)
    }

    /// One broker or address that is down must not hide that the others refuse the login.
    fn outranks(&self, newer: &Problem) -> bool {
        self.problem.reason == Reason::KafkaLogin
            && newer.reason != Reason::KafkaLogin
            && self.seen_at.elapsed() < FAILURE_STANDS_FOR
    }
}

impl ClientContext for Context {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, line: &str) {
        tracing::debug!(facility, "librdkafka: {}", self.clean(line));
        if facility == "FAIL"
            && !matches!(level, RDKafkaLogLevel::Debug)
            && let Some(failure) = Failure::parse(line)
        {
            self.connection_failed(&failure);
        }
    }

    /// rdkafka calls this while it closes the client. Its default would log the reason unredacted.
    fn error(&self, _: KafkaError, reason: &str) {
        tracing::debug!("librdkafka: {}", self.clean(reason));
    }

    fn stats_raw(&self, _: &[u8]) {}
}

impl ConsumerContext for Context {}

//! SASL: which mechanism the properties ask for, and with which credentials.

mod assertion;
mod classes;
mod fetch;
mod google;
mod grant;
mod kafka_oauth;
mod kerberos;
mod msk;
mod oidc;
mod strimzi;
mod token;

use rdkafka::ClientConfig;

use self::classes::Wish;
use self::google::Google;
use self::kerberos::Kerberos;
use self::msk::MskIam;
use self::oidc::Oidc;
pub use self::token::Token;
use super::keys::{JAAS, Keys, Setting, missing};
use crate::problem::Problem;
use crate::secret::Secret;

const MECHANISMS: [&str; 6] =
    ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER", "AWS_MSK_IAM", "GSSAPI"];

const NO_MECHANISM: &str =
    "sasl.mechanism is not set, so Kafka's default of GSSAPI (Kerberos) applies";

/// Keys that start like this set the timing of Java's own renewal.
const JAVA_TIMING: [&str; 5] = [
    "sasl.login.refresh.",
    "sasl.login.retry.",
    "sasl.login.connect.timeout.ms",
    "sasl.login.read.timeout.ms",
    "sasl.kerberos.ticket.renew.",
];

#[derive(Clone, Debug, PartialEq)]
pub enum Login {
    Password { mechanism: &'static str, username: String, password: Secret },
    Oidc(Oidc),
    Google(Google),
    MskIam(MskIam),
    Kerberos(Kerberos),
}

impl Login {
    pub fn take(keys: &mut Keys, bootstrap_server: &str, uses_tls: bool) -> Result<Self, Problem> {
        let module = keys.open_jaas()?;
        let mechanism = take_mechanism(keys, module.as_ref())?;
        let wish = classes::take(keys)?;
        keys.ignore_starting(&JAVA_TIMING, "only Java has it");

        let login = match (mechanism, wish) {
            ("GSSAPI", _) => Self::Kerberos(Kerberos::take(keys)?),
            ("AWS_MSK_IAM", _) | ("OAUTHBEARER", Wish::MskIam) => {
                Self::MskIam(MskIam::take(keys, bootstrap_server)?)
            }
            ("OAUTHBEARER", Wish::Google) => Self::Google(Google::find()?),
            ("OAUTHBEARER", Wish::Strimzi) => Self::Oidc(strimzi::take(keys)?),
            ("OAUTHBEARER", _) => {
                Self::Oidc(kafka_oauth::take(keys, wish == Wish::JwtBearerGrant)?)
            }
            _ => take_password(keys, mechanism)?,
        };
        if !uses_tls && !mechanism.starts_with("SCRAM") && mechanism != "GSSAPI" {
            keys.notes
                .push(format!("{} over SASL_PLAINTEXT sends its secret unencrypted", login.name()));
        }
        let is_for_another = |key: &str| match &login {
            Self::Kerberos(_) => key.starts_with("sasl.oauthbearer."),
            Self::Oidc(_) | Self::Google(_) | Self::MskIam(_) => key.starts_with("sasl.kerberos."),
            Self::Password { .. } => key.starts_with("sasl.oauthbearer.") || key.starts_with("sasl.kerberos."),
        } || matches!(key, "sasl.username" | "sasl.password");
        keys.ignore(is_for_another, &format!("the mechanism is {mechanism}"));
        Ok(login)
    }

    pub fn name(&self) -> &'static str {
        match self {
            Self::MskIam(_) => "MSK IAM",
            Self::Google(_) => "Google credentials",
            _ => self.mechanism(),
        }
    }

    fn mechanism(&self) -> &'static str {
        match self {
            Self::Password { mechanism, .. } => mechanism,
            // MSK takes the same signature through either of its mechanisms.
            Self::Oidc(_) | Self::Google(_) | Self::MskIam(_) => "OAUTHBEARER",
            Self::Kerberos(_) => "GSSAPI",
        }
    }

    /// The user's name in ACLs under Kafka's default rules, if it is known before logging in.
    pub fn user(&self) -> Option<&str> {
        match self {
            Self::Password { username, .. } => Some(username),
            Self::Kerberos(kerberos) => kerberos.short_name(),
            Self::Oidc(_) | Self::Google(_) | Self::MskIam(_) => None,
        }
    }

    /// The next step when a broker refuses this login.
    pub fn advice(&self) -> &'static str {
        match self {
            Self::Password { .. } => {
                "Check the user name and password, and that the user exists for this mechanism"
            }
            Self::Oidc(_) => {
                "Check that the broker trusts the token's issuer, audience and scope; its log says which failed"
            }
            Self::Google(_) => {
                "Check that the Google identity has the role roles/managedkafka.client on the cluster's project"
            }
            Self::MskIam(_) => {
                "Check the region, and that the AWS identity is allowed kafka-cluster:Connect on the cluster"
            }
            Self::Kerberos(_) => {
                "Check the ticket with klist, and that the KDC knows sasl.kerberos.service.name on the broker's host name"
            }
        }
    }

    /// Whether this client gets its own Kerberos tickets, and so reports their lack itself.
    pub fn gets_tickets(&self) -> bool {
        matches!(self, Self::Kerberos(kerberos) if kerberos.has_keytab())
    }

    pub fn configure(&self, config: &mut ClientConfig) {
        config.set("sasl.mechanism", self.mechanism());
        match self {
            Self::Password { username, password, .. } => {
                config.set("sasl.username", username).set("sasl.password", password.expose());
            }
            Self::Kerberos(kerberos) => kerberos.configure(config),
            Self::Oidc(_) | Self::Google(_) | Self::MskIam(_) => {}
        }
    }
}

fn take_mechanism(keys: &mut Keys, module: Option<&Setting>) -> Result<&'static str, Problem> {
    let choose = format!("Set sasl.mechanism to one of {}", MECHANISMS.join(", "));
    let chosen = keys.take("sasl.mechanism").map(|setting| {
        let known = MECHANISMS.into_iter().find(|name| setting.is(name));
        known.ok_or_else(|| setting.problem("is not a mechanism that is supported", &choose))
    });
    let chosen = chosen.transpose()?;
    let mechanism = chosen.unwrap_or("GSSAPI");
    if let Some(module) = module {
        let (name, serves) = classes::module(module)?;
        if !serves.contains(&mechanism) {
            let but = chosen.map_or(NO_MECHANISM.into(), |name| format!("the mechanism is {name}"));
            return Err(module.problem(
                format_args!("names {name}, but {but}"),
                format!("Set sasl.mechanism to {}", serves.join(" or ")),
            ));
        }
    }
    if chosen.is_some() {
        return Ok(mechanism);
    }
    if keys.has("sasl.username") {
        return Err(Problem::configuration("sasl.username is set without sasl.mechanism", choose));
    }
    let means_kerberos = module.is_some()
        || keys.find(|setting| setting.key.starts_with("sasl.kerberos.")).is_some();
    if !means_kerberos && !cfg!(feature = "kerberos") {
        return Err(Problem::configuration(
            format!("{NO_MECHANISM}, which this build lacks"),
            choose,
        ));
    }
    keys.notes.extend((!means_kerberos).then(|| NO_MECHANISM.into()));
    Ok(mechanism)
}

fn take_password(keys: &mut Keys, mechanism: &'static str) -> Result<Login, Problem> {
    if let Some(setting) = keys.take_option("tokenauth")
        && setting.flag()?
    {
        return Err(setting.problem(
            "asks for a delegation token, which librdkafka cannot send",
            "Log in as a SCRAM user",
        ));
    }
    let mut required = |option: &str| {
        let key = format!("sasl.{option}");
        keys.take_key_or_option(&key, option).ok_or_else(|| missing(mechanism, &key, option))
    };
    let (username, password) = (required("username")?, required("password")?);
    keys.redactor.add(password.text());
    // A file that was copied from a broker lists its users here. Java skips such options too.
    keys.ignore_starting(&[JAAS], &format!("{mechanism} does not use it"));
    Ok(Login::Password { mechanism, username: username.text().into(), password: password.secret() })
}

//! SASL: which mechanism the properties ask for, and with which credentials.

mod kerberos;
mod msk;
mod oidc;
mod renewal;
mod token;

use rdkafka::ClientConfig;

use self::kerberos::Kerberos;
use self::msk::MskIam;
use self::oidc::Oidc;
pub use self::renewal::{Renewal, Renewed};
pub use self::token::Token;
use super::keys::{JAAS, Keys, Setting};
use crate::problem::Problem;
use crate::secret::Secret;

const MECHANISMS: [&str; 6] =
    ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER", "AWS_MSK_IAM", "GSSAPI"];

/// Keys that name Java classes, with the classes whose work is done here.
const CLASSES: [(&str, &[&str]); 5] = [
    ("sasl.login.callback.handler.class", &["OAuthBearerLoginCallbackHandler", MSK_HANDLER]),
    (
        "sasl.client.callback.handler.class",
        &[
            "IAMClientCallbackHandler",
            MSK_HANDLER,
            "OAuthBearerSaslClientCallbackHandler",
            "SaslClientCallbackHandler",
        ],
    ),
    ("sasl.login.class", &["DefaultLogin", "KerberosLogin", "OAuthBearerRefreshingLogin"]),
    (
        "sasl.oauthbearer.jwt.retriever.class",
        &["DefaultJwtRetriever", "ClientCredentialsJwtRetriever", "FileJwtRetriever"],
    ),
    ("sasl.oauthbearer.jwt.validator.class", &["DefaultJwtValidator", "ClientJwtValidator"]),
];
const MSK_HANDLER: &str = "IAMOAuthBearerLoginCallbackHandler";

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
    MskIam(MskIam),
    Kerberos(Kerberos),
}

impl Login {
    pub fn take(keys: &mut Keys, bootstrap_server: &str, uses_tls: bool) -> Result<Self, Problem> {
        let module = keys.open_jaas()?;
        let mechanism = take_mechanism(keys, module.as_ref())?;
        let has_msk_handler = take_classes(keys)?.iter().any(|c| c.class_name() == MSK_HANDLER);
        keys.ignore(
            |key| JAVA_TIMING.iter().any(|start| key.starts_with(start)),
            "only Java has it",
        );

        let login = match mechanism {
            "GSSAPI" => Self::Kerberos(Kerberos::take(keys)?),
            "OAUTHBEARER" if !has_msk_handler => Self::Oidc(Oidc::take(keys)?),
            "OAUTHBEARER" | "AWS_MSK_IAM" => Self::MskIam(MskIam::take(keys, bootstrap_server)),
            _ => take_password(keys, mechanism)?,
        };
        if !uses_tls && !mechanism.starts_with("SCRAM") && mechanism != "GSSAPI" {
            keys.notes
                .push(format!("{} over SASL_PLAINTEXT sends its secret unencrypted", login.name()));
        }
        let is_for_another = |key: &str| match &login {
            Self::Kerberos(_) => key.starts_with("sasl.oauthbearer."),
            Self::Oidc(_) | Self::MskIam(_) => key.starts_with("sasl.kerberos."),
            Self::Password { .. } => key.starts_with("sasl.oauthbearer.") || key.starts_with("sasl.kerberos."),
        } || matches!(key, "sasl.username" | "sasl.password");
        keys.ignore(is_for_another, &format!("the mechanism is {mechanism}"));
        Ok(login)
    }

    pub fn name(&self) -> &'static str {
        match self {
            Self::MskIam(_) => "MSK IAM",
            _ => self.mechanism(),
        }
    }

    fn mechanism(&self) -> &'static str {
        match self {
            Self::Password { mechanism, .. } => mechanism,
            // MSK takes the same signature through either of its mechanisms.
            Self::Oidc(_) | Self::MskIam(_) => "OAUTHBEARER",
            Self::Kerberos(_) => "GSSAPI",
        }
    }

    /// The user's name in ACLs under Kafka's default rules, if it is known before logging in.
    pub fn user(&self) -> Option<&str> {
        match self {
            Self::Password { username, .. } => Some(username),
            Self::Kerberos(kerberos) => kerberos.short_name(),
            Self::Oidc(_) | Self::MskIam(_) => None,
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
            Self::Oidc(_) | Self::MskIam(_) => {}
        }
    }
}

fn take_mechanism(keys: &mut Keys, module: Option<&Setting>) -> Result<&'static str, Problem> {
    let choose = format!("Set sasl.mechanism to one of {}", MECHANISMS.join(", "));
    let mechanism = match keys.take("sasl.mechanism") {
        Some(setting) => (MECHANISMS.into_iter().find(|name| setting.is(name)))
            .ok_or_else(|| setting.problem("is not a mechanism that is supported", &choose))?,
        None if keys.find(|setting| setting.key == "sasl.username").is_some() => {
            return Err(Problem::configuration(
                "sasl.username is set without sasl.mechanism",
                choose,
            ));
        }
        None => "GSSAPI",
    };
    let Some(module) = module else { return Ok(mechanism) };
    // The two modules for passwords are interchangeable in Java too.
    let serves: &[&str] = match module.class_name() {
        "PlainLoginModule" | "ScramLoginModule" => &["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"],
        "OAuthBearerLoginModule" => &["OAUTHBEARER"],
        "IAMLoginModule" => &["AWS_MSK_IAM"],
        "Krb5LoginModule" => &["GSSAPI"],
        _ => {
            return Err(module.problem(
                "names a login module that cannot run here",
                "Use Kafka's module for PLAIN, SCRAM or OAUTHBEARER, IAMLoginModule or Krb5LoginModule",
            ));
        }
    };
    if !serves.contains(&mechanism) {
        return Err(module.problem(
            format_args!("names {}, but the mechanism is {mechanism}", module.class_name()),
            format!("Set sasl.mechanism to {}", serves.join(" or ")),
        ));
    }
    Ok(mechanism)
}

fn take_classes(keys: &mut Keys) -> Result<Vec<Setting>, Problem> {
    let checked = |(class, known): (Setting, &[&str])| match known.contains(&class.class_name()) {
        true => Ok(class),
        false => Err(class.problem(
            "names Java code, which cannot run here",
            format!("Log in another way; the classes understood are {}", known.join(", ")),
        )),
    };
    CLASSES.iter().filter_map(|(key, known)| Some((keys.take(key)?, *known))).map(checked).collect()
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
    let mut required = |name: &str| {
        keys.take_key_or_option(&format!("sasl.{name}"), name).ok_or_else(|| {
            Problem::configuration(
                format!("{mechanism} needs a {name}, and none is set"),
                format!("Set {name}=\"...\" in sasl.jaas.config, or set sasl.{name}"),
            )
        })
    };
    let (username, password) = (required("username")?, required("password")?);
    keys.redactor.add(password.text());
    // A file that was copied from a broker lists its users here. Java skips such options too.
    keys.ignore(|key| key.starts_with(JAAS), &format!("{mechanism} does not use it"));
    Ok(Login::Password { mechanism, username: username.text().into(), password: password.secret() })
}

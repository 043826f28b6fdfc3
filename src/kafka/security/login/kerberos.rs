//! Kerberos tickets. librdkafka would renew them through a shell, so `kinit` is run from here,
//! with the user's text as arguments.

use std::io;
use std::process::{Command, Output, Stdio};
use std::time::{Duration, SystemTime};

use rdkafka::ClientConfig;

use super::super::keys::{JAAS, Keys, Setting};
use super::super::other_keys::is_default;
use crate::problem::{Problem, Reason};

const DEFAULT_INTERVAL: Duration = Duration::from_secs(60);
const JAVA_ONLY: [&str; 6] =
    ["storeKey", "doNotPrompt", "refreshKrb5Config", "debug", "client", "isInitiator"];

#[derive(Clone, Debug, PartialEq)]
pub struct Kerberos {
    service: String,
    principal: Option<String>,
    ticket: Ticket,
    kinit: String,
    interval: Duration,
}

#[derive(Clone, Debug, PartialEq)]
enum Ticket {
    FromKeytab(String),
    /// Someone else put it in the cache, and it is extended from here.
    Extended,
    KeptByOthers,
}

impl Kerberos {
    pub fn take(keys: &mut Keys) -> Result<Self, Problem> {
        if !cfg!(feature = "kerberos") {
            return Err(Problem::configuration(
                "the mechanism is GSSAPI (Kerberos), which this build lacks",
                "Use the Debian package or the container image, which have it, or build with `--features kerberos`",
            ));
        }
        let text = |setting: Setting| setting.text().to_owned();
        let service = keys.take_key_or_option("sasl.kerberos.service.name", "serviceName");
        let principal = keys.take_key_or_option("sasl.kerberos.principal", "principal").map(text);
        let interval = take_interval(keys)?;
        let ticket = take_ticket(keys, principal.is_some())?;
        let kinit = keys.take("sasl.kerberos.kinit.cmd").filter(|command| !is_default(command));
        if let Some(command) =
            kinit.as_ref().filter(|kinit| kinit.text().contains(char::is_whitespace))
        {
            return Err(command.problem(
                "is a shell command, and no shell is run",
                "Give only the path of kinit, with sasl.kerberos.keytab and sasl.kerberos.principal",
            ));
        }
        keys.ignore_options(&JAVA_ONLY, "only Java has it");
        Ok(Self {
            service: service.map_or("kafka".into(), text),
            principal,
            ticket: if interval.is_zero() { Ticket::KeptByOthers } else { ticket },
            kinit: kinit.map_or("kinit".into(), text),
            interval,
        })
    }

    pub fn short_name(&self) -> Option<&str> {
        self.principal.as_ref()?.split(['/', '@']).next()
    }

    pub fn has_keytab(&self) -> bool {
        matches!(self.ticket, Ticket::FromKeytab(_))
    }

    pub fn renews(&self) -> bool {
        self.ticket != Ticket::KeptByOthers
    }

    pub fn configure(&self, config: &mut ClientConfig) {
        config
            .set("sasl.kerberos.service.name", &self.service)
            .set("sasl.kerberos.min.time.before.relogin", "0");
        if let Some(principal) = &self.principal {
            config.set("sasl.kerberos.principal", principal);
        }
    }

    /// A client would log in with any ticket that it finds, and `kinit` would destroy that ticket.
    pub fn refuse_foreign_ticket(&self) -> Result<(), Problem> {
        let Some(principal) = self.principal.as_ref().filter(|_| self.has_keytab()) else {
            return Ok(());
        };
        match cache_owner().filter(|owner| !is_same(owner, principal)) {
            Some(owner) => Err(Problem::configuration(
                format!(
                    "the ticket cache holds a ticket of {owner}, which a login as {principal} would destroy"
                ),
                "Give this process a cache of its own, such as KRB5CCNAME=FILE:/run/spark-offset-sync/krb5cc",
            )),
            None => Ok(()),
        }
    }

    /// Gives a time that the ticket is assumed to last until, which sets the next renewal.
    pub async fn renew(&self) -> Result<SystemTime, Problem> {
        let outcome = match (&self.ticket, &self.principal) {
            (Ticket::FromKeytab(keytab), Some(principal)) => {
                self.refuse_foreign_ticket()
                    .map_err(|problem| Problem { reason: Reason::KafkaLogin, ..problem })?;
                run(&self.kinit, &["-k", "-t", &format!("FILE:{keytab}"), "--", principal]).await
            }
            _ => run(&self.kinit, &["-R"]).await,
        };
        match outcome {
            Ok(output) if output.status.success() => {
                Ok(SystemTime::now() + self.interval.mul_f64(1.25))
            }
            Ok(output) => Err(Problem::login(
                format!(
                    "cannot get a Kerberos ticket: {}",
                    String::from_utf8_lossy(&output.stderr).trim()
                ),
                "Check the principal against `klist -k KEYTAB`, and the realm and its KDC in krb5.conf",
            )),
            Err(error) => Err(Problem::login(
                format!("cannot run {}: {error}", self.kinit),
                "Install Kerberos's client tools (krb5-user or krb5-workstation)",
            )),
        }
    }
}

fn take_interval(keys: &mut Keys) -> Result<Duration, Problem> {
    let Some(setting) = keys.take("sasl.kerberos.min.time.before.relogin") else {
        return Ok(DEFAULT_INTERVAL);
    };
    let millis = setting.text().parse::<u32>().map(u64::from);
    millis
        .map(Duration::from_millis)
        .map_err(|_| setting.problem("is not a number of milliseconds", "Write it like 60000"))
}

fn take_ticket(keys: &mut Keys, has_principal: bool) -> Result<Ticket, Problem> {
    let mut flag = |name| keys.take_option(name).map(|setting| setting.flag()).transpose();
    let (uses_keytab, extends) = (flag("useKeyTab")?, flag("renewTGT")?);
    // The cache is always used, since that is where GSSAPI looks.
    flag("useTicketCache")?;
    if let Some(cache) = keys.take_option("ticketCache") {
        let current = std::env::var("KRB5CCNAME").unwrap_or_default();
        if current.trim_start_matches("FILE:") != cache.text().trim_start_matches("FILE:") {
            return Err(cache
                .problem("is not the cache of this process", "Set KRB5CCNAME to the same path"));
        }
    }
    match keys.take_key_or_option("sasl.kerberos.keytab", "keyTab") {
        Some(keytab) if uses_keytab != Some(false) || !keytab.key.starts_with(JAAS) => {
            keytab.read_file()?;
            if !has_principal {
                return Err(keytab.problem(
                    "is set without a principal",
                    "Set principal=\"...\" in sasl.jaas.config, or set sasl.kerberos.principal",
                ));
            }
            Ok(Ticket::FromKeytab(keytab.text().to_owned()))
        }
        None if uses_keytab == Some(true) => Err(Problem::configuration(
            "sasl.jaas.config has useKeyTab=true but no keyTab",
            "Add keyTab=\"/path\"",
        )),
        _ => Ok(if extends == Some(true) { Ticket::Extended } else { Ticket::KeptByOthers }),
    }
}

/// Whose valid ticket the process's cache holds.
pub fn cache_owner() -> Option<String> {
    let klist =
        |arguments| command("klist", arguments).output().ok().filter(|o| o.status.success());
    klist(&["-s"])?;
    let listing = String::from_utf8(klist(&[])?.stdout).ok()?;
    // MIT writes "Default principal: " and Heimdal "Principal: ".
    listing.lines().find_map(|line| Some(line.split_once("rincipal: ")?.1.to_owned()))
}

fn is_same(owner: &str, principal: &str) -> bool {
    owner.strip_prefix(principal).is_some_and(|realm| realm.is_empty() || realm.starts_with('@'))
}

fn command(program: &str, arguments: &[&str]) -> Command {
    let mut command = Command::new(program);
    command.args(arguments).env("LC_ALL", "C").stdin(Stdio::null());
    command
}

/// The program ends if the caller's deadline passes first.
async fn run(program: &str, arguments: &[&str]) -> io::Result<Output> {
    tokio::process::Command::from(command(program, arguments)).kill_on_drop(true).output().await
}

//! Which workspace to ask, and as whom: from a table, the variables and `~/.databrickscfg`.

use std::collections::BTreeMap;

use ini::Ini;
use url::Url;

use crate::credentials::oauth;
use crate::secret::Secret;
use crate::store::StoreSettings;
use crate::store::fault::Fault;
use crate::text::variable;

pub const ADVICE: &str = "Check the Databricks login: `bearer_token`, or `client_id` and `client_secret`, in a \
    [stores.NAME] table, else DATABRICKS_TOKEN, or DATABRICKS_CLIENT_ID and DATABRICKS_CLIENT_SECRET, else the \
    profile. An account's host also needs DATABRICKS_WORKSPACE_ID, or ?o=ID after the host";

/// A profile's keys. Each has a variable too, such as DATABRICKS_CLIENT_ID.
const PLACE: [&str; 3] = ["host", "workspace_id", "account_id"];
const LOGIN: [&str; 4] = ["token", "client_id", "client_secret", "auth_type"];

#[derive(Debug, PartialEq)]
pub struct Access {
    /// Such as `https://adb-1.2.azuredatabricks.net`.
    pub host: String,
    /// An account's host serves many workspaces, and needs to be told which.
    pub workspace_id: Option<String>,
    pub account_id: Option<String>,
    pub login: Login,
}

#[derive(Debug, PartialEq)]
pub enum Login {
    Token(Secret),
    ServicePrincipal { id: String, secret: Secret },
}

/// The values that one source gives, or that several give together.
struct Values(BTreeMap<&'static str, String>);

impl Access {
    /// The table beats the variables, which beat the profile.
    pub fn find(table: &StoreSettings) -> Result<Self, Fault> {
        let mut values = Values::of_table(table);
        let mut is_for_another = false;
        let mut profile = table.profile.clone();
        if profile.is_none() {
            is_for_another = !values.fill_from(Values::of_variables());
            profile = variable("DATABRICKS_CONFIG_PROFILE").filter(|_| !is_for_another);
        }
        // As in Databricks' SDK, a login is never sent to the host of a profile that nobody named.
        if profile.is_some() || !values.has_login() {
            match Values::of_profile(profile.as_deref()) {
                Ok(profile) => is_for_another |= !values.fill_from(profile),
                Err(_) if values.has_login() && values.0.contains_key("host") => {}
                Err(fault) => return Err(fault),
            }
        }
        let host = values.host()?;
        if is_for_another && !values.has_login() {
            return Err(Fault::misconfigured(
                format!(
                    "{host} has no login, and the variables or the profile are for another workspace"
                ),
                ADVICE,
            ));
        }
        let login = values.login()?;
        // Databricks' CLI writes "none" into a profile that has no workspace.
        let workspace_id = values.0.remove("workspace_id").filter(|id| id != "none");
        if workspace_id.as_ref().is_some_and(|id| !oauth::is_token(id)) {
            return Err(Fault::misconfigured(
                "the Databricks workspace id holds a blank or a character outside ASCII",
                "Copy the id that follows ?o= in the workspace's URL",
            ));
        }
        Ok(Self { host, workspace_id, account_id: values.0.remove("account_id"), login })
    }
}

impl Values {
    fn new(get: impl Fn(&str) -> Option<String>) -> Self {
        let given = |key| Some((key, get(key)?.trim().to_owned()));
        let values = PLACE.into_iter().chain(LOGIN).filter_map(given);
        let mut values = Self(values.filter(|(_, value)| !value.is_empty()).collect());
        if let Some(id) = values.url().and_then(|url| workspace_in(&url)) {
            values.0.entry("workspace_id").or_insert(id);
        }
        values
    }

    fn of_table(table: &StoreSettings) -> Self {
        let text = |secret: &Option<Secret>| secret.as_ref().map(|it| it.expose().to_owned());
        Self::new(|key| match key {
            "host" => text(&table.endpoint),
            "token" => text(&table.bearer_token),
            "client_id" => table.client_id.clone(),
            "client_secret" => text(&table.client_secret),
            _ => None,
        })
    }

    fn of_variables() -> Self {
        Self::new(|key| variable(&format!("DATABRICKS_{}", key.to_uppercase())))
    }

    /// Without a name, this is the file's default profile, or nothing if there is none.
    fn of_profile(name: Option<&str>) -> Result<Self, Fault> {
        let path = variable("DATABRICKS_CONFIG_FILE").unwrap_or("~/.databrickscfg".into());
        let path = match path.strip_prefix("~/").zip(std::env::home_dir()) {
            Some((rest, home)) => home.join(rest).display().to_string(),
            None => path,
        };
        if name.is_none() && !std::path::Path::new(&path).exists() {
            return Ok(Self(BTreeMap::new()));
        }
        let unusable = |why| {
            let next = "Correct the file, DATABRICKS_CONFIG_FILE or the name of the profile";
            Fault::misconfigured(why, next)
        };
        let text = Secret::fetch("file", &path).map_err(unusable)?;
        let file = Ini::load_from_str_noescape(text.expose())
            .map_err(|error| unusable(format!("{path} is not INI at line {}", error.line)))?;
        let name = name.or(file.get_from(Some("__settings__"), "default_profile"));
        let name = name.filter(|name| !name.is_empty());
        match (file.section(name.or(Some("DEFAULT"))), name) {
            (None, Some(name)) => Err(unusable(format!("{path} has no profile {name}"))),
            (profile, _) => Ok(Self::new(|wanted| {
                Some(profile?.iter().find(|(key, _)| key.eq_ignore_ascii_case(wanted))?.1.into())
            })),
        }
    }

    /// Takes what is missing from `other`. It takes nothing, and says so, if `other` names another
    /// host, since one workspace's credentials must not be sent to another.
    fn fill_from(&mut self, other: Self) -> bool {
        let both_name_one = self.0.contains_key("host") && other.0.contains_key("host");
        if both_name_one && self.host() != other.host() {
            return false;
        }
        let has_login = self.has_login();
        for (key, value) in other.0 {
            if !(has_login && LOGIN.contains(&key)) {
                self.0.entry(key).or_insert(value);
            }
        }
        true
    }

    /// People paste a bare host name, or a whole page's URL from their browser.
    fn url(&self) -> Option<Url> {
        let address = self.0.get("host")?;
        let scheme = if address.contains("://") { "" } else { "https://" };
        let url = Url::parse(&format!("{scheme}{address}")).ok()?;
        let is_plain = url.username().is_empty() && url.password().is_none();
        (is_plain && matches!(url.scheme(), "https" | "http")).then_some(url)
    }

    fn host(&self) -> Result<String, Fault> {
        if !self.0.contains_key("host") {
            return Err(Fault::misconfigured(
                "no Databricks workspace is named",
                "Set DATABRICKS_HOST or DATABRICKS_CONFIG_PROFILE, or `endpoint` in a [stores.NAME] table \
                 whose url is dbfs:/Volumes. For a folder on this machine, write file:/Volumes/...",
            ));
        }
        self.url().map(|url| url.origin().ascii_serialization()).ok_or_else(|| {
            Fault::misconfigured(
                "DATABRICKS_HOST, or the profile's host, is not a workspace's address",
                "Write it like https://NAME.cloud.databricks.com",
            )
        })
    }

    fn has_login(&self) -> bool {
        let has = |key| self.0.contains_key(key);
        has("token") || has("client_id") && has("client_secret")
    }

    fn login(&self) -> Result<Login, Fault> {
        let chosen = self.0.get("auth_type");
        let get = |kind, key| self.0.get(key).filter(|_| chosen.is_none_or(|it| it == kind));
        let principal = get("oauth-m2m", "client_id").zip(self.0.get("client_secret"));
        let (why, next) = match (get("pat", "token"), principal) {
            (Some(token), None) if oauth::is_token(token) => {
                return Ok(Login::Token(Secret::new(token)));
            }
            (None, Some((id, secret))) => {
                return Ok(Login::ServicePrincipal { id: id.clone(), secret: Secret::new(secret) });
            }
            (Some(_), None) => (
                "the Databricks token holds a blank, a line break or a character outside ASCII",
                "Copy the token again from where it was issued",
            ),
            (Some(_), Some(_)) => (
                "both a Databricks token and a client secret are set",
                "Unset one, or set DATABRICKS_AUTH_TYPE to pat or oauth-m2m",
            ),
            (None, None) if chosen.is_some() => (
                "DATABRICKS_AUTH_TYPE, or the profile's auth_type, asks for a login that is not set or not supported",
                "Use pat with a token, or oauth-m2m with a client id and a client secret",
            ),
            (None, None) => ("there is no Databricks login", ADVICE),
        };
        Err(Fault::misconfigured(why, next))
    }
}

/// `?w=` takes any kind of id, and the older `?o=` only a number.
fn workspace_in(url: &Url) -> Option<String> {
    let get = |name| url.query_pairs().find(|(key, id)| key == name && !id.is_empty());
    let id = get("w").or(get("o").filter(|(_, id)| id.parse::<u64>().is_ok()));
    id.map(|(_, id)| id.into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(host: &str) -> Values {
        Values::new(|key| (key == "host").then(|| host.into()))
    }

    #[test]
    fn a_host_is_taken_however_it_was_pasted() {
        for address in ["ws.example", "https://WS.example/", "https://ws.example/browse?o=1#x"] {
            assert_eq!(at(address).host().as_deref(), Ok("https://ws.example"));
        }
        for address in ["https://token:HUSH@ws.example", "ftp://ws.example", "two words"] {
            assert!(at(address).host().is_err_and(|fault| !fault.why.contains("HUSH")));
        }
    }

    #[test]
    fn the_workspace_id_is_read_from_the_hosts_query() {
        for (query, id) in [
            ("?o=12", Some("12")),
            ("?o=12&w=a-1", Some("a-1")),
            ("?w=&o=12#job/3", Some("12")),
            ("?o=abc", None),
            ("?workspace_id=12", None),
        ] {
            let values = at(&format!("account.example/{query}"));
            assert_eq!(values.0.get("workspace_id").map(String::as_str), id, "{query}");
        }
    }
}

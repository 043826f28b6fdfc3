//! Which workspace to ask, and the token to ask it with.

use std::time::Duration;

use reqwest::Client;
use tokio::sync::Mutex;
use tokio::time::Instant;

use crate::credentials::oauth::{self, ASSUMED_LIFETIME, LONGEST_LIFETIME, Refusal};
use crate::secret::Secret;
use crate::store::StoreSettings;
use crate::store::fault::Fault;
use crate::store::settings::variable;

pub const ADVICE: &str = "Check the Databricks login: `bearer_token`, or `client_id` and `client_secret`, in a \
    [stores.NAME] table, else DATABRICKS_TOKEN, or DATABRICKS_CLIENT_ID and DATABRICKS_CLIENT_SECRET";

/// However many queries share a login, tokens are asked for no more often than this.
const LOGIN_PAUSE: Duration = Duration::from_secs(5);

#[derive(Debug)]
pub struct Access {
    /// The workspace's URL, such as `https://adb-1.2.azuredatabricks.net`.
    pub host: String,
    login: Login,
}

#[derive(Debug)]
enum Login {
    Token(Secret),
    ServicePrincipal { id: String, secret: Secret, cached: Mutex<Option<Cached>> },
}

#[derive(Debug)]
struct Cached {
    token: Result<Secret, Fault>,
    fetched_at: Instant,
    renew_at: Instant,
    expires_at: Instant,
}

/// The table's endpoint, else DATABRICKS_HOST.
pub fn host(settings: &StoreSettings) -> Result<String, Fault> {
    let endpoint = settings.endpoint.as_ref().map(|endpoint| endpoint.expose().to_owned());
    let named = endpoint.or_else(|| variable("DATABRICKS_HOST")).ok_or_else(|| {
        Fault::misconfigured(
            "no Databricks workspace is named",
            "Set DATABRICKS_HOST, or `endpoint` in a [stores.NAME] table whose url is dbfs:/Volumes. \
             For a folder on this machine, write file:/Volumes/...",
        )
    })?;
    origin(&named).ok_or_else(|| {
        Fault::misconfigured(
            "DATABRICKS_HOST is not a workspace's address",
            "Write it like https://NAME.cloud.databricks.com",
        )
    })
}

/// People paste a bare host name, or a whole page's URL from their browser.
fn origin(address: &str) -> Option<String> {
    let scheme = if address.contains("://") { "" } else { "https://" };
    let url = url::Url::parse(&format!("{scheme}{address}")).ok()?;
    let is_plain = url.username().is_empty() && url.password().is_none();
    (is_plain && matches!(url.scheme(), "https" | "http"))
        .then(|| url.origin().ascii_serialization())
}

impl Access {
    pub fn find(settings: &StoreSettings) -> Result<Self, Fault> {
        let host = host(settings)?;
        let principal = settings.client_id.clone().zip(settings.client_secret.clone());
        let login = match (&settings.bearer_token, principal) {
            (Some(token), _) => Login::token(token.expose())?,
            (None, Some((id, secret))) => Login::service_principal(&id, secret.expose()),
            (None, None) => Login::from_variables(&host)?,
        };
        Ok(Self { host, login })
    }

    /// Callers that come while a token is being fetched wait for that one.
    pub async fn token(&self, client: &Client, timeout: Duration) -> Result<Secret, Fault> {
        let (id, secret, cached) = match &self.login {
            Login::Token(token) => return Ok(token.clone()),
            Login::ServicePrincipal { id, secret, cached } => (id, secret, cached),
        };
        let mut cached = cached.lock().await;
        if let Some(fresh) = cached.as_ref().filter(|cached| Instant::now() < cached.renew_at) {
            return fresh.token.clone();
        }
        let request = client
            .post(format!("{}/oidc/v1/token", self.host))
            .basic_auth(id, Some(secret.expose()))
            .form(&[("grant_type", "client_credentials"), ("scope", "all-apis")])
            .timeout(timeout);
        let fetched = oauth::ask(request).await.map_err(|refusal| self.explain(&refusal));
        let fetched = fetched.map(|issued| (issued.access_token, issued.lifetime));
        let old = cached.take();
        cached.insert(Cached::new(fetched, old)).token.clone()
    }

    /// Forgets a token that the workspace refused, and says whether a new one is worth a try.
    pub async fn forget(&self, refused: &Secret) -> bool {
        let Login::ServicePrincipal { cached, .. } = &self.login else { return false };
        let mut cached = cached.lock().await;
        let is_current = |cached: &Cached| cached.token.as_ref() == Ok(refused);
        cached.take_if(|cached| is_current(cached) && cached.fetched_at.elapsed() >= LOGIN_PAUSE);
        !cached.as_ref().is_some_and(is_current)
    }

    fn explain(&self, refusal: &Refusal) -> Fault {
        let why = format!("the token endpoint of {} {refusal}", self.host);
        if refusal.is_about_credentials() {
            return Fault::denied(why, ADVICE);
        }
        Fault::unavailable(why, "Check the workspace's address, the network and HTTPS_PROXY")
    }
}

impl Login {
    fn token(token: &str) -> Result<Self, Fault> {
        if !oauth::is_token(token.trim()) {
            return Err(Fault::misconfigured(
                "the Databricks token holds a blank, a line break or a character outside ASCII",
                "Copy the token again from where it was issued",
            ));
        }
        Ok(Self::Token(Secret::new(token.trim())))
    }

    fn service_principal(id: &str, secret: &str) -> Self {
        let (id, secret) = (id.trim().to_owned(), Secret::new(secret.trim()));
        Self::ServicePrincipal { id, secret, cached: Mutex::default() }
    }

    fn from_variables(host: &str) -> Result<Self, Fault> {
        // One workspace's credentials must not be sent to another.
        if variable("DATABRICKS_HOST").is_some_and(|own| origin(&own).as_deref() != Some(host)) {
            return Err(Fault::misconfigured(
                format!(
                    "the table for {host} has no login, and the variables are for another workspace"
                ),
                "Set `bearer_token`, or `client_id` and `client_secret`, in that table",
            ));
        }
        let chosen = variable("DATABRICKS_AUTH_TYPE");
        let allows = |kind| chosen.as_ref().is_none_or(|chosen| chosen == kind);
        let token = variable("DATABRICKS_TOKEN").filter(|_| allows("pat"));
        let principal = variable("DATABRICKS_CLIENT_ID").zip(variable("DATABRICKS_CLIENT_SECRET"));
        match (token, principal.filter(|_| allows("oauth-m2m"))) {
            (Some(token), None) => Self::token(&token),
            (None, Some((id, secret))) => Ok(Self::service_principal(&id, &secret)),
            (Some(_), Some(_)) => Err(Fault::misconfigured(
                "both DATABRICKS_TOKEN and DATABRICKS_CLIENT_SECRET are set",
                "Unset one, or set DATABRICKS_AUTH_TYPE to pat or oauth-m2m",
            )),
            (None, None) if chosen.is_some() => Err(Fault::misconfigured(
                "DATABRICKS_AUTH_TYPE asks for a login that is not set or not supported",
                "Use pat with DATABRICKS_TOKEN, or oauth-m2m with DATABRICKS_CLIENT_ID and DATABRICKS_CLIENT_SECRET",
            )),
            (None, None) => Err(Fault::misconfigured("there is no Databricks login", ADVICE)),
        }
    }
}

impl Cached {
    fn new(fetched: Result<(Secret, Option<Duration>), Fault>, old: Option<Self>) -> Self {
        let now = Instant::now();
        match (fetched, old.filter(|old| old.token.is_ok() && now < old.expires_at)) {
            (Ok((token, lifetime)), _) => {
                let lifetime = lifetime.unwrap_or(ASSUMED_LIFETIME).min(LONGEST_LIFETIME);
                let renew_at = now + lifetime.mul_f64(0.8);
                Self { token: Ok(token), fetched_at: now, renew_at, expires_at: now + lifetime }
            }
            // An outage of the token endpoint is no reason to stop while the old token lasts.
            (Err(_), Some(old)) => Self { renew_at: old.expires_at.min(now + LOGIN_PAUSE), ..old },
            (Err(fault), None) => Self {
                token: Err(fault),
                fetched_at: now,
                renew_at: now + LOGIN_PAUSE,
                expires_at: now,
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_is_taken_however_it_was_pasted() {
        for address in ["ws.example", "https://WS.example/", "https://ws.example/browse?o=1#x"] {
            assert_eq!(origin(address).as_deref(), Some("https://ws.example"));
        }
        for address in ["https://token:HUSH@ws.example", "ftp://ws.example", "two words"] {
            assert_eq!(origin(address), None);
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_token_outlasts_a_failed_renewal_until_it_ends() {
        let down = || Err(Fault::unavailable("down", "Wait"));
        let first = Cached::new(Ok((Secret::new("a"), Some(Duration::from_secs(100)))), None);
        assert_eq!(first.renew_at - Instant::now(), Duration::from_secs(80));
        tokio::time::advance(Duration::from_secs(99)).await;
        let kept = Cached::new(down(), Some(first));
        assert_eq!(kept.token, Ok(Secret::new("a")));
        tokio::time::advance(Duration::from_secs(1)).await;
        assert!(Cached::new(down(), Some(kept)).token.is_err());
    }
}

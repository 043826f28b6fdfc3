//! Fetches a service principal's token.

use std::time::SystemTime;

use reqwest::{Client, RequestBuilder, Response};
use serde_json::Value;
use url::Url;

use super::access::{ADVICE, Access};
use crate::credentials::oauth::{self, Refusal};
use crate::credentials::renewal::{ASSUMED_LIFETIME, LONGEST_LIFETIME};
use crate::credentials::web;
use crate::secret::Secret;
use crate::store::fault::Fault;

/// Where a workspace's own host has its token endpoint.
const USUAL_PATH: &str = "/oidc/v1/token";

impl Access {
    /// Gives the token and its end.
    pub async fn log_in(
        &self,
        client: &Client,
        id: &str,
        secret: &Secret,
    ) -> Result<(Secret, Option<SystemTime>), Fault> {
        let path = self.token_path(client).await?;
        let request = client
            .post(format!("{}{}", self.host, path.as_deref().unwrap_or(USUAL_PATH)))
            .basic_auth(id, Some(secret.expose()))
            .form(&[("grant_type", "client_credentials"), ("scope", "all-apis")]);
        let answer = self.send(request.header("Accept", "application/json")).await?;
        let issued = oauth::read(answer).await.map_err(|refusal| self.explain(refusal))?;
        let lifetime = issued.lifetime.unwrap_or(ASSUMED_LIFETIME).min(LONGEST_LIFETIME);
        Ok((issued.access_token, Some(SystemTime::now() + lifetime)))
    }

    /// Asks the host where its token endpoint is. Only the paths in its answers are used, so that
    /// the secret never goes to a host that the user did not name.
    async fn token_path(&self, client: &Client) -> Result<Option<String>, Fault> {
        let path = |url: &str| Url::parse(url).ok().map(|url| url.path().to_owned());
        let about = self.document(client, "/.well-known/databricks-config").await?;
        let Some(issuer) = about["oidc_endpoint"].as_str() else { return Ok(None) };
        let account = self.account_id.as_deref().or(about["account_id"].as_str());
        if account.is_none() && issuer.contains("{account_id}") {
            return Err(Fault::misconfigured(
                format!("{} serves several accounts, and none is named", self.host),
                "Set DATABRICKS_ACCOUNT_ID, or account_id in the profile",
            ));
        }
        let issuer = issuer.replace("{account_id}", account.unwrap_or_default());
        let issuer = path(&issuer).unwrap_or_default();
        let at = format!("{}/.well-known/oauth-authorization-server", issuer.trim_end_matches('/'));
        Ok(self.document(client, &at).await?["token_endpoint"].as_str().and_then(path))
    }

    /// Null if the host has no such document.
    async fn document(&self, client: &Client, path: &str) -> Result<Value, Fault> {
        let answer = self.send(client.get(format!("{}{path}", self.host))).await?;
        let status = answer.status();
        if status.is_server_error() || status.as_u16() == 429 {
            return Err(self.explain(Refusal::Status { status, code: None }));
        }
        web::json(answer).await.map_err(|error| self.explain(error.into()))
    }

    /// Private Link turns a caller away with a redirect to the login page, whatever was asked for.
    pub async fn send(&self, request: RequestBuilder) -> Result<Response, Fault> {
        let answer = request.send().await;
        let answer =
            answer.map_err(|error| Fault::unreachable(&self.host, &error.without_url()))?;
        let target = answer.headers().get("Location").and_then(|target| target.to_str().ok());
        if target.is_some_and(|target| target.contains("error=private-link-validation-error")) {
            return Err(Fault::denied(
                "the workspace takes requests only through Private Link, and this one came another way",
                "Run the daemon in a network that has the workspace's private endpoint, and check its DNS and HTTPS_PROXY",
            ));
        }
        Ok(answer)
    }

    fn explain(&self, refusal: Refusal) -> Fault {
        let why = format!("the token endpoint of {} {refusal}", self.host);
        if refusal.is_about_credentials() {
            return Fault::denied(why, ADVICE);
        }
        Fault::unavailable(why, "Check the workspace's address, the network and HTTPS_PROXY")
    }
}

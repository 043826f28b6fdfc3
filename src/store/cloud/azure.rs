//! Azure Blob Storage and Data Lake Storage, both through the Blob API.

use object_store::azure::AzureConfigKey::{AccessKey, AuthorityId, ClientId, ClientSecret, SasKey};
use object_store::azure::MicrosoftAzureBuilder;

use super::http::Connector;
use super::setup::{Client, bearer_token, built, endpoint, retries};
use crate::secret::Secret;
use crate::store::StoreSettings;
use crate::store::fault::Fault;
use crate::text::variable;

pub fn build(container: &str, host: &str, settings: &StoreSettings) -> Result<Client, Fault> {
    let endpoint = endpoint(settings, &["AZURE_STORAGE_ENDPOINT", "AZURE_ENDPOINT"])?
        .unwrap_or_else(|| format!("https://{}", host.replacen(".dfs.", ".blob.", 1)));
    let mut builder = MicrosoftAzureBuilder::from_env()
        .with_account(host.split('.').next().unwrap_or(host))
        .with_container_name(container)
        .with_http_connector(Connector::new(settings, Some(&endpoint)))
        .with_endpoint(endpoint)
        .with_retry(retries());

    let values = [
        (AccessKey, settings.account_key.as_ref().map(Secret::expose)),
        (SasKey, settings.sas_token.as_ref().map(Secret::expose)),
        (AuthorityId, settings.tenant_id.as_deref()),
        (ClientId, settings.client_id.as_deref()),
        (ClientSecret, settings.client_secret.as_ref().map(Secret::expose)),
    ];
    for (key, value) in values {
        if let Some(value) = value {
            builder = builder.with_config(key, value.trim());
        }
    }
    if let Some(token) = bearer_token(settings, "AZURE_STORAGE_TOKEN")? {
        builder = builder.with_bearer_token_authorization(token);
    }
    if settings.has_login() {
        builder = builder
            .with_credential_type(login(settings))
            .with_skip_signature(settings.anonymous == Some(true));
    }
    built(
        builder.build(),
        Fault::denied(
            "the Azure credentials are malformed or incomplete",
            "An account key is Base64, a SAS token is like sv=...&sig=..., and a workload identity \
             needs a client and a tenant. Check the [stores.NAME] table and the AZURE_ variables",
        ),
    )
}

/// Names the kind of the table's login. Otherwise one in the environment could be chosen over it.
fn login(settings: &StoreSettings) -> &'static str {
    let has_identity =
        settings.client_id.is_some() && variable("AZURE_FEDERATED_TOKEN_FILE").is_some();
    let kinds = [
        (settings.account_key.is_some(), "access_key"),
        (settings.sas_token.is_some(), "sas_token"),
        (settings.bearer_token.is_some(), "bearer_token"),
        (settings.client_secret.is_some(), "client_secret"),
        (has_identity, "workload_identity"),
    ];
    kinds.into_iter().find(|(is_set, _)| *is_set).map_or("managed_identity", |(_, kind)| kind)
}

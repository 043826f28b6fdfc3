//! AWS credentials, for S3 and for MSK IAM.

use std::error::Error;

use aws_config::ecs::EcsCredentialsProvider;
use aws_config::environment::EnvironmentVariableCredentialsProvider;
use aws_config::imds::credentials::ImdsCredentialsProvider;
use aws_config::meta::credentials::CredentialsProviderChain;
use aws_config::profile::ProfileFileCredentialsProvider;
use aws_config::provider_config::ProviderConfig;
use aws_config::sts::AssumeRoleProvider;
use aws_config::web_identity_token::{StaticConfiguration, WebIdentityTokenCredentialsProvider};
use aws_config::{ConfigLoader, Region, SdkConfig};
use aws_credential_types::Credentials;
use aws_credential_types::provider::error::CredentialsError;
use aws_credential_types::provider::{ProvideCredentials, SharedCredentialsProvider};
use aws_runtime::env_config::file::{EnvConfigFileKind, EnvConfigFiles};

use crate::secret::Secret;
use crate::text::variable;

/// The name of every role session that the user has not named. The SDK's own names hold the time.
/// A session's name is part of its principal, and MSK drops a connection whose principal changes.
const SESSION_NAME: &str = env!("CARGO_PKG_NAME");

/// Who to be on AWS. Without keys or a profile, the identity is found as the AWS CLI finds it.
#[derive(Clone, Debug, PartialEq)]
pub struct AwsLogin {
    pub keys: Option<AccessKeys>,
    pub profile: Option<String>,
    /// A role that the identity then assumes.
    pub role: Option<Role>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct AccessKeys {
    pub id: Secret,
    pub secret: Secret,
    pub session_token: Option<Secret>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Role {
    pub arn: String,
    pub session_name: Option<String>,
    pub external_id: Option<Secret>,
    pub sts_region: Option<String>,
    pub sts_endpoint: Option<Secret>,
    /// Whether STS is asked at its FIPS address, whatever the environment says.
    pub uses_fips: bool,
}

impl AwsLogin {
    /// Loads the settings in the variables and in this login's profile.
    pub fn loader(&self) -> ConfigLoader {
        let loader = aws_config::from_env().no_credentials();
        match &self.profile {
            Some(name) => loader.profile_name(name),
            None => loader,
        }
    }

    /// Every call reads the profile files again, so that it sees a rotated key.
    /// An error says why there are no credentials, and holds no secret.
    pub async fn credentials(&self, region: &Region) -> Result<Credentials, String> {
        let mut loader = self.loader().region(region.clone());
        if let Some(endpoint) = self.role.as_ref().and_then(|role| role.sts_endpoint.as_ref()) {
            loader = loader.endpoint_url(endpoint.expose());
        }
        if self.role.as_ref().is_some_and(|role| role.uses_fips) {
            loader = loader.use_fips(true);
        }
        let config = loader.load().await;
        let identity = self.identity(&config).await;
        let credentials = match &self.role {
            Some(role) => role.assumed_by(identity, &config).await.provide_credentials().await,
            None => identity.provide_credentials().await,
        };
        credentials.map_err(|error| describe(&error, self.profile.as_deref()))
    }

    async fn identity(&self, config: &SdkConfig) -> SharedCredentialsProvider {
        if let Some(AccessKeys { id, secret, session_token }) = &self.keys {
            let token = session_token.as_ref().map(|token| token.expose().to_owned());
            let keys = Credentials::new(id.expose(), secret.expose(), token, None, "table");
            return SharedCredentialsProvider::new(keys);
        }
        let providers = ProviderConfig::without_region()
            .with_region(config.region().cloned())
            .with_use_fips(config.use_fips())
            .with_use_dual_stack(config.use_dual_stack());
        let profile = ProfileFileCredentialsProvider::builder()
            .configure(&providers)
            .profile_files(profiles_with_session_names().await);
        if let Some(name) = &self.profile {
            // In the usual order, AWS_ACCESS_KEY_ID would beat the profile that the user named.
            return SharedCredentialsProvider::new(profile.profile_name(name).build());
        }
        // This is the SDK's default chain, which itself offers no way to name the sessions.
        let variables = EnvironmentVariableCredentialsProvider::new();
        let chain = CredentialsProviderChain::first_try("Environment", variables)
            .or_else("Profile", profile.build())
            .or_else("WebIdentityToken", web_identity(&providers))
            .or_else(
                "EcsContainer",
                EcsCredentialsProvider::builder().configure(&providers).build(),
            )
            .or_else(
                "Ec2Instance",
                ImdsCredentialsProvider::builder().configure(&providers).build(),
            );
        SharedCredentialsProvider::new(chain)
    }
}

/// The usual profile files, plus a session name for each profile that assumes a role without one.
async fn profiles_with_session_names() -> EnvConfigFiles {
    let (files, variables, usual) = Default::default();
    // A damaged file is reported by the provider, which reads it again.
    let Ok(profiles) = aws_config::profile::load(&files, &variables, &usual, None).await else {
        return usual;
    };
    let unnamed = profiles.profiles().filter(|name| {
        profiles.get_profile(name).is_some_and(|profile| {
            profile.get("role_arn").is_some() && profile.get("role_session_name").is_none()
        })
    });
    let names: String =
        unnamed.map(|name| format!("[{name}]\nrole_session_name = {SESSION_NAME}\n")).collect();
    EnvConfigFiles::builder()
        .include_default_config_file(true)
        .include_default_credentials_file(true)
        .with_contents(EnvConfigFileKind::Credentials, names)
        .build()
}

fn web_identity(providers: &ProviderConfig) -> WebIdentityTokenCredentialsProvider {
    let mut builder = WebIdentityTokenCredentialsProvider::builder().configure(providers);
    if let (Some(file), Some(role_arn)) =
        (variable("AWS_WEB_IDENTITY_TOKEN_FILE"), variable("AWS_ROLE_ARN"))
    {
        builder = builder.static_configuration(StaticConfiguration {
            web_identity_token_file: file.into(),
            role_arn,
            session_name: variable("AWS_ROLE_SESSION_NAME").unwrap_or(SESSION_NAME.into()),
        });
    }
    builder.build()
}

impl Role {
    async fn assumed_by(
        &self,
        identity: SharedCredentialsProvider,
        config: &SdkConfig,
    ) -> AssumeRoleProvider {
        let mut builder = AssumeRoleProvider::builder(&self.arn)
            .configure(config)
            .session_name(self.session_name.as_deref().unwrap_or(SESSION_NAME));
        if let Some(region) = &self.sts_region {
            builder = builder.region(Region::new(region.clone()));
        }
        if let Some(id) = &self.external_id {
            builder = builder.external_id(id.expose());
        }
        builder.build_from_provider(identity).await
    }
}

/// The SDK's own text is not shown. It holds request ids, and whatever a credential process printed.
fn describe(error: &CredentialsError, profile: Option<&str>) -> String {
    if matches!(error, CredentialsError::CredentialsNotLoaded(_)) {
        return match profile {
            Some(name) => format!("the profile {name} does not exist, or has none"),
            None => {
                "there are none in the environment, a profile or the workload's identity".into()
            }
        };
    }
    let chain = std::iter::successors(Some(error as &dyn Error), |error| (*error).source());
    let causes: Vec<String> = chain.map(ToString::to_string).collect();
    let quoted = |field: &str| {
        let start = format!("{field}: \"");
        causes.iter().find_map(|cause| cause.split_once(&start)?.1.split('"').next())
    };
    match (quoted("code"), quoted("message")) {
        (Some(code), Some(message)) if message.contains("is not authorized") => {
            format!("{code}: {message}")
        }
        (Some(code), _) => format!("STS answered {code}"),
        _ => {
            let innermost = causes.last().and_then(|cause| cause.lines().next());
            innermost.and_then(|line| line.split(". Stderr").next()).unwrap_or_default().to_owned()
        }
    }
}

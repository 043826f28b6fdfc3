//! Amazon MSK's IAM login. The token is a presigned `kafka-cluster:Connect` URL in base64.

use std::time::{Duration, SystemTime};

use aws_config::Region;
use aws_credential_types::Credentials;
use aws_sigv4::http_request::{
    SignableBody, SignableRequest, SignatureLocation, SigningSettings, sign,
};
use aws_sigv4::sign::v4::SigningParams;
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use url::Url;

use super::super::keys::{JAAS, Keys};
use super::token::Token;
use crate::credentials::aws::{AccessKeys, AwsLogin, Role};
use crate::problem::Problem;
use crate::secret::Secret;

const LIFETIME: Duration = Duration::from_secs(900);
const JAVA_ONLY: [&str; 3] = ["awsDebugCreds", "awsMaxRetries", "awsMaxBackOffTimeMs"];
const FOR_A_ROLE: [&str; 7] = [
    "awsRoleAccessKeyId",
    "awsRoleExternalId",
    "awsRoleSecretAccessKey",
    "awsRoleSessionName",
    "awsRoleSessionToken",
    "awsShouldUseFips",
    "awsStsRegion",
];

#[derive(Clone, Debug, PartialEq)]
pub struct MskIam {
    /// From the brokers' names. Without it, the AWS configuration decides.
    region: Option<String>,
    login: AwsLogin,
}

impl MskIam {
    pub fn take(keys: &mut Keys, bootstrap_server: &str) -> Result<Self, Problem> {
        keys.ignore_options(&JAVA_ONLY, "only Java has it");
        let profile = keys.take_option("awsProfileName").map(|name| name.text().to_owned());
        let mut login = AwsLogin { keys: None, profile, role: None };
        if let Some(arn) = keys.take_option("awsRoleArn") {
            login.keys = take_access_keys(keys);
            login.role = Some(take_role(keys, arn.text())?);
        }
        keys.ignore_options(&FOR_A_ROLE, "no role is assumed with it");
        let uses_default_chain = login.profile.is_none() && login.role.is_none();
        if let Some(setting) = keys.take_option("awsAddDefaultProviders")
            && setting.flag()? != uses_default_chain
        {
            let rule = "the default chain is used exactly when no profile or role is named";
            keys.note(&setting, format_args!("is ignored, since {rule}"));
        }
        Ok(Self { region: bootstrap_server.split(',').find_map(region_of), login })
    }

    pub async fn fetch(&self) -> Result<Token, Problem> {
        let region = match &self.region {
            Some(region) => Some(Region::new(region.clone())),
            None => self.login.loader().load().await.region().cloned(),
        };
        let unknown = "the brokers' names do not give an AWS region for MSK IAM";
        let region = region.ok_or_else(|| Problem::login(unknown, "Set AWS_REGION"))?;
        let credentials = self.login.credentials(&region).await.map_err(|why| {
            Problem::login(
                format!("cannot get AWS credentials for MSK IAM: {why}"),
                "Give this process a role, a profile or keys, as for the AWS CLI",
            )
        })?;
        token(region.as_ref(), credentials, SystemTime::now()).map_err(|error| {
            let what = format!("cannot sign the MSK IAM token: {error}");
            Problem::login(what, "Check the AWS region")
        })
    }
}

fn take_role(keys: &mut Keys, arn: &str) -> Result<Role, Problem> {
    let mut text = |name| keys.take_option(name).map(|setting| setting.text().to_owned());
    Ok(Role {
        arn: arn.to_owned(),
        session_name: text("awsRoleSessionName"),
        sts_region: text("awsStsRegion"),
        external_id: take_secret(keys, "awsRoleExternalId"),
        uses_fips: keys.take_option("awsShouldUseFips").map_or(Ok(false), |it| it.flag())?,
        sts_endpoint: None,
    })
}

/// The keys that assume the role. As in Amazon's library, half a pair counts for nothing.
fn take_access_keys(keys: &mut Keys) -> Option<AccessKeys> {
    let [id, secret] = ["awsRoleAccessKeyId", "awsRoleSecretAccessKey"];
    keys.has(&format!("{JAAS}{secret}")).then_some(())?;
    Some(AccessKeys {
        id: take_secret(keys, id)?,
        secret: take_secret(keys, secret)?,
        session_token: take_secret(keys, "awsRoleSessionToken"),
    })
}

fn take_secret(keys: &mut Keys, option: &str) -> Option<Secret> {
    keys.take_option(option).inspect(|it| keys.redactor.add(it.text())).map(|it| it.secret())
}

/// Brokers are named like `b-1.name.id.c2.kafka.eu-west-1.amazonaws.com`.
fn region_of(address: &str) -> Option<String> {
    let labels: Vec<&str> = address.split('.').collect();
    labels.windows(3).rev().find_map(|labels| match labels {
        ["kafka" | "kafka-serverless", region, "amazonaws"] => Some((*region).to_owned()),
        _ => None,
    })
}

fn token(
    region: &str,
    credentials: Credentials,
    now: SystemTime,
) -> Result<Token, Box<dyn std::error::Error>> {
    // A signature is no good once the credentials behind it have run out.
    let expires_at = credentials.expiry().map_or(now + LIFETIME, |end| end.min(now + LIFETIME));
    let mut settings = SigningSettings::default();
    settings.signature_location = SignatureLocation::QueryParams;
    settings.expires_in = Some(LIFETIME);
    let identity = credentials.into();
    let parameters = SigningParams::builder()
        .identity(&identity)
        .region(region)
        .name("kafka-cluster")
        .time(now)
        .settings(settings)
        .build()?;

    let mut url = Url::parse(&format!(
        "https://kafka.{region}.amazonaws.com/?Action=kafka-cluster%3AConnect"
    ))?;
    let request =
        SignableRequest::new("GET", url.as_str(), std::iter::empty(), SignableBody::Bytes(&[]))?;
    let (signed, _) = sign(request, &parameters.into())?.into_parts();
    url.query_pairs_mut()
        .extend_pairs(signed.params())
        .append_pair("User-Agent", concat!(env!("CARGO_PKG_NAME"), "/", env!("CARGO_PKG_VERSION")));
    let value = Secret::new(URL_SAFE_NO_PAD.encode(url.as_str()));
    Ok(Token { value, expires_at, user: None, extensions: Vec::new() })
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use openssl::hash::MessageDigest;
    use openssl::pkey::PKey;
    use openssl::sha::sha256;
    use openssl::sign::Signer;

    use super::*;

    fn hmac(key: Vec<u8>, text: &str) -> Vec<u8> {
        let key = PKey::hmac(&key).unwrap();
        Signer::new(MessageDigest::sha256(), &key)
            .unwrap()
            .sign_oneshot_to_vec(text.as_bytes())
            .unwrap()
    }

    fn hex(bytes: &[u8]) -> String {
        bytes.iter().map(|byte| format!("{byte:02x}")).collect()
    }

    #[test]
    fn the_token_is_the_presigned_url_that_aws_publishes() {
        let now = humantime::parse_rfc3339("2026-01-02T03:04:05Z").unwrap();
        let credentials = Credentials::new("AKID", "dummy", Some("a+b/c=".into()), None, "test");
        let token = token("eu-west-1", credentials, now).unwrap();
        assert_eq!(token.expires_at, now + Duration::from_secs(900));

        // Signature Version 4, worked out here without the AWS crates.
        let scope = "20260102/eu-west-1/kafka-cluster/aws4_request";
        let query = "Action=kafka-cluster%3AConnect&X-Amz-Algorithm=AWS4-HMAC-SHA256\
            &X-Amz-Credential=AKID%2F20260102%2Feu-west-1%2Fkafka-cluster%2Faws4_request\
            &X-Amz-Date=20260102T030405Z&X-Amz-Expires=900&X-Amz-Security-Token=a%2Bb%2Fc%3D\
            &X-Amz-SignedHeaders=host";
        let request = format!(
            "GET\n/\n{query}\nhost:kafka.eu-west-1.amazonaws.com\n\nhost\n{}",
            hex(&sha256(b""))
        );
        let to_sign = format!(
            "AWS4-HMAC-SHA256\n20260102T030405Z\n{scope}\n{}",
            hex(&sha256(request.as_bytes()))
        );
        let signature = hex(&hmac(scope.split('/').fold(b"AWS4dummy".to_vec(), hmac), &to_sign));

        let url = String::from_utf8(URL_SAFE_NO_PAD.decode(token.value.expose()).unwrap()).unwrap();
        let (address, sent) = url.split_once('?').unwrap();
        assert_eq!(address, "https://kafka.eu-west-1.amazonaws.com/");
        let mut sent: BTreeMap<_, _> =
            sent.split('&').map(|pair| pair.split_once('=').unwrap()).collect();
        assert_eq!(sent.remove("X-Amz-Signature"), Some(signature.as_str()));
        assert!(sent.remove("User-Agent").unwrap().starts_with("spark-offset-sync%2F"));
        assert_eq!(sent, query.split('&').map(|pair| pair.split_once('=').unwrap()).collect());
    }

    #[test]
    fn the_token_ends_with_the_credentials() {
        let now = SystemTime::UNIX_EPOCH;
        let end = now + Duration::from_secs(60);
        let credentials = Credentials::new("AKID", "dummy", None, Some(end), "test");
        assert_eq!(token("eu-west-1", credentials, now).unwrap().expires_at, end);
    }

    #[test]
    fn the_region_comes_from_the_name_of_a_provisioned_or_serverless_broker() {
        for (address, region) in [
            ("b-1.kafka.x1.c2.kafka.eu-west-1.amazonaws.com:9098", Some("eu-west-1")),
            ("boot-x.c1.kafka-serverless.us-east-2.amazonaws.com:9098", Some("us-east-2")),
            ("b-1.a.b.c2.kafka.cn-north-1.amazonaws.com.cn:9098", Some("cn-north-1")),
            ("kafka.example.com:9098", None),
        ] {
            assert_eq!(region_of(address).as_deref(), region);
        }
    }
}

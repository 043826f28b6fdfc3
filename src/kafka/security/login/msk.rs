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
use crate::credentials::aws::{AwsLogin, Role};
use crate::problem::{Problem, Reason};
use crate::secret::Secret;

const LIFETIME: Duration = Duration::from_secs(900);
const JAVA_ONLY: [&str; 3] = ["awsDebugCreds", "awsMaxRetries", "awsMaxBackOffTimeMs"];

#[derive(Clone, Debug, PartialEq)]
pub struct MskIam {
    /// From the brokers' names. Without it, the AWS configuration decides.
    region: Option<String>,
    login: AwsLogin,
}

impl MskIam {
    pub fn take(keys: &mut Keys, bootstrap_server: &str) -> Self {
        keys.ignore(
            |key| key.strip_prefix(JAAS).is_some_and(|option| JAVA_ONLY.contains(&option)),
            "only Java has it",
        );
        let mut option = |name| keys.take_option(name).map(|setting| setting.text().to_owned());
        let profile = option("awsProfileName");
        let role = option("awsRoleArn").map(|arn| Role {
            arn,
            session_name: option("awsRoleSessionName"),
            sts_region: option("awsStsRegion"),
            external_id: option("awsRoleExternalId").map(Secret::new),
            sts_endpoint: None,
        });
        keys.ignore(|key| key.strip_prefix(JAAS) == Some("awsStsRegion"), "no role is assumed");
        if let Some(id) = role.as_ref().and_then(|role| role.external_id.as_ref()) {
            keys.redactor.add(id.expose());
        }
        let region = bootstrap_server.split(',').find_map(region_of);
        Self { region, login: AwsLogin { keys: None, profile, role } }
    }

    pub async fn fetch(&self) -> Result<Token, Problem> {
        let failure = |what: String, next| Problem::new(Reason::KafkaLogin, what, next);
        let region = match &self.region {
            Some(region) => Some(Region::new(region.clone())),
            None => self.login.loader().load().await.region().cloned(),
        };
        let region = region.ok_or_else(|| {
            failure(
                "the brokers' names do not give an AWS region for MSK IAM".into(),
                "Set AWS_REGION",
            )
        })?;
        let credentials = self.login.credentials(&region).await.map_err(|why| {
            failure(
                format!("cannot get AWS credentials for MSK IAM: {why}"),
                "Give this process a role, a profile or keys, as for the AWS CLI",
            )
        })?;
        token(region.as_ref(), credentials, SystemTime::now()).map_err(|error| {
            failure(format!("cannot sign the MSK IAM token: {error}"), "Check the AWS region")
        })
    }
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

//! S3 and the stores that speak its API.

use std::sync::Arc;

use aws_config::Region;
use aws_config::environment::EnvironmentVariableRegionProvider;
use aws_config::imds::region::ImdsRegionProvider;
use aws_config::meta::region::RegionProviderChain;
use aws_config::profile::ProfileFileRegionProvider;
use object_store::aws::AmazonS3Builder;

use super::http::Connector;
use super::s3_credentials::S3Credentials;
use super::setup::{Client, built, checked_endpoint, endpoint, retries};
use crate::credentials::aws::{AccessKeys, AwsLogin, Role};
use crate::store::StoreSettings;
use crate::store::fault::Fault;
use crate::store::settings::is_region;

/// `bucket_region` is where S3 said that the bucket is.
pub async fn builder(
    bucket: &str,
    settings: &StoreSettings,
    bucket_region: Option<String>,
) -> Result<AmazonS3Builder, Fault> {
    let mut endpoint =
        endpoint(settings, &["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT"])?;
    let home_region = home_region(settings, endpoint.is_none()).await?;
    let login = login(settings);
    if endpoint.is_none() {
        let profile = login.loader().region(home_region.clone()).load().await;
        let url = profile.endpoint_url();
        endpoint =
            url.map(|url| checked_endpoint(url, "the AWS profile's endpoint_url")).transpose()?;
    }
    let region = bucket_region.unwrap_or_else(|| home_region.to_string());
    let (address, virtual_hosted) = address(bucket, endpoint, &region, settings.virtual_hosted);
    Ok(AmazonS3Builder::new()
        .with_bucket_name(bucket)
        .with_region(region)
        .with_http_connector(Connector::new(settings, Some(&address)))
        .with_endpoint(checked_endpoint(&address, "the endpoint with the bucket's name in front")?)
        .with_virtual_hosted_style_request(virtual_hosted)
        .with_credentials(Arc::new(S3Credentials::new(login, home_region, settings.timeout())))
        .with_skip_signature(settings.anonymous == Some(true))
        .with_request_payer(settings.requester_pays == Some(true))
        .with_retry(retries()))
}

pub fn build(builder: AmazonS3Builder) -> Result<Client, Fault> {
    built(
        builder.build(),
        Fault::misconfigured("the S3 client cannot be set up", "Check its [stores.NAME] table"),
    )
}

/// Where to send requests, and whether that address already names the bucket.
fn address(
    bucket: &str,
    endpoint: Option<String>,
    region: &str,
    virtual_hosted: Option<bool>,
) -> (String, bool) {
    // A dot in the bucket's name would make a host name that AWS's certificate does not cover.
    let is_label = bucket.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-');
    let virtual_hosted = virtual_hosted.unwrap_or(endpoint.is_none() && is_label);
    let endpoint = endpoint.unwrap_or_else(|| {
        let china = if region.starts_with("cn-") { ".cn" } else { "" };
        format!("https://s3.{region}.amazonaws.com{china}")
    });
    if virtual_hosted {
        (endpoint.replacen("://", &format!("://{bucket}."), 1), true)
    } else {
        (endpoint, false)
    }
}

/// The region for logging in, and the first guess at the bucket's.
async fn home_region(settings: &StoreSettings, may_be_on_aws: bool) -> Result<Region, Fault> {
    let mut profile = ProfileFileRegionProvider::builder();
    let mut chain = RegionProviderChain::first_try(settings.region.clone().map(Region::new));
    if let Some(name) = &settings.profile {
        chain = chain.or_else(profile.profile_name(name).build());
        profile = ProfileFileRegionProvider::builder();
    }
    chain = chain.or_else(EnvironmentVariableRegionProvider::new()).or_else(profile.build());
    if may_be_on_aws {
        chain = chain.or_else(ImdsRegionProvider::builder().build());
    }
    let region = chain.region().await;
    match region.as_ref().map_or("", |region| region.as_ref().trim()) {
        "" => Ok(Region::new("us-east-1")),
        region if is_region(region) => Ok(Region::new(region.to_owned())),
        _ => Err(Fault::misconfigured(
            "the AWS region is not a name like eu-west-1",
            "Correct AWS_REGION or the profile's region",
        )),
    }
}

fn login(settings: &StoreSettings) -> AwsLogin {
    let keys = settings.access_key_id.clone().zip(settings.secret_access_key.clone());
    let session_token = settings.session_token.clone();
    AwsLogin {
        keys: keys.map(|(id, secret)| AccessKeys { id, secret, session_token }),
        profile: settings.profile.clone(),
        role: settings.role_arn.clone().map(|arn| Role {
            arn,
            external_id: settings.external_id.clone(),
            sts_endpoint: settings.sts_endpoint.clone(),
            ..Role::default()
        }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_bucket_goes_into_the_host_name_on_aws_or_when_asked() {
        let own = || Some("https://store.example.com".to_owned());
        for (bucket, endpoint, region, setting, expected) in [
            ("lake", None, "eu-west-1", None, ("https://lake.s3.eu-west-1.amazonaws.com", true)),
            ("a.lake", None, "cn-north-1", None, ("https://s3.cn-north-1.amazonaws.com.cn", false)),
            ("lake", own(), "any", None, ("https://store.example.com", false)),
            ("lake", own(), "any", Some(true), ("https://lake.store.example.com", true)),
        ] {
            let (address, virtual_hosted) = address(bucket, endpoint, region, setting);
            assert_eq!((address.as_str(), virtual_hosted), expected);
        }
    }
}

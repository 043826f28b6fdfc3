//! S3 and the stores that speak its API.

use std::sync::Arc;

use aws_config::environment::EnvironmentVariableRegionProvider;
use aws_config::imds::region::ImdsRegionProvider;
use aws_config::meta::region::RegionProviderChain;
use aws_config::profile::ProfileFileRegionProvider;
use aws_config::{Region, SdkConfig};
use aws_sdk_sts::config::endpoint::{DefaultResolver, Params, ResolveEndpoint};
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
    let endpoint =
        endpoint(settings, &["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT"])?;
    let home_region = home_region(settings, endpoint.is_none()).await?;
    let login = login(settings);
    let region = bucket_region.unwrap_or_else(|| home_region.to_string());
    let (endpoint, is_aws) = match endpoint {
        Some(endpoint) => (endpoint, false),
        None => {
            let aws = login.loader().region(home_region.clone()).load().await;
            match aws.endpoint_url() {
                Some(url) => (checked_endpoint(url, "the AWS profile's endpoint_url")?, false),
                None => (aws_endpoint(&region, &aws).await?, true),
            }
        }
    };
    let (address, virtual_hosted) = address(bucket, endpoint, is_aws, settings.virtual_hosted);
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

/// Each of AWS's partitions has its own domain. The SDK has that list in every service's crate,
/// and STS's crate is in this program anyway.
async fn aws_endpoint(region: &str, aws: &SdkConfig) -> Result<String, Fault> {
    let unknown = || {
        let why = format!("AWS has no address for S3 in the region {region}");
        Fault::misconfigured(why, "Correct the region, or set `endpoint` in a [stores.NAME] table")
    };
    let parameters = Params::builder().region(region).build().map_err(|_| unknown())?;
    let sts = DefaultResolver::new().resolve_endpoint(&parameters).await.map_err(|_| unknown())?;
    let (_, domain) = sts.url().split_once(&format!(".{region}.")).ok_or_else(unknown)?;
    let fips = if aws.use_fips() == Some(true) { "-fips" } else { "" };
    let dual_stack = if aws.use_dual_stack() == Some(true) { ".dualstack" } else { "" };
    Ok(format!("https://s3{fips}{dual_stack}.{region}.{domain}"))
}

/// Where to send requests, and whether that address already names the bucket.
fn address(
    bucket: &str,
    endpoint: String,
    is_aws: bool,
    virtual_hosted: Option<bool>,
) -> (String, bool) {
    // A dot in the bucket's name would make a host name that AWS's certificate does not cover.
    let is_label = bucket.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-');
    if virtual_hosted.unwrap_or(is_aws && is_label) {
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
        for (bucket, is_aws, setting, expected) in [
            ("lake", true, None, ("https://lake.s3.example", true)),
            ("a.lake", true, None, ("https://s3.example", false)),
            ("lake", false, None, ("https://s3.example", false)),
            ("lake", false, Some(true), ("https://lake.s3.example", true)),
        ] {
            let (address, virtual_hosted) =
                address(bucket, "https://s3.example".into(), is_aws, setting);
            assert_eq!((address.as_str(), virtual_hosted), expected);
        }
    }

    /// The expected hosts are those that botocore gives.
    #[tokio::test]
    async fn the_address_on_aws_follows_the_partition_fips_and_dual_stack() {
        for (region, fips, dual_stack, host) in [
            ("us-east-1", false, false, "s3.us-east-1.amazonaws.com"),
            ("cn-north-1", false, false, "s3.cn-north-1.amazonaws.com.cn"),
            ("eusc-de-east-1", false, false, "s3.eusc-de-east-1.amazonaws.eu"),
            ("us-iso-east-1", false, false, "s3.us-iso-east-1.c2s.ic.gov"),
            ("us-gov-west-1", true, false, "s3-fips.us-gov-west-1.amazonaws.com"),
            ("eu-west-1", false, true, "s3.dualstack.eu-west-1.amazonaws.com"),
            ("us-east-2", true, true, "s3-fips.dualstack.us-east-2.amazonaws.com"),
        ] {
            let aws = SdkConfig::builder().use_fips(fips).use_dual_stack(dual_stack).build();
            assert_eq!(aws_endpoint(region, &aws).await, Ok(format!("https://{host}")));
        }
    }
}

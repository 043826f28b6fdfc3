//! An HTTP error from a store or a token service, and what it means for the user.

use std::time::SystemTime;

use object_store::HeaderMap;

use super::bucket::Bucket;
use super::xml;
use crate::store::fault::Fault;
use crate::store::settings::is_region;
use crate::text::is_made_of;

/// Keeps only what is the same at every poll. Bodies also hold request ids, times, and for a
/// wrong signature the whole signed request with its token.
#[derive(Debug, derive_more::Display, derive_more::Error)]
#[display("{}", self.summary())]
pub struct Refusal {
    status: u16,
    code: Option<String>,
    /// Who was denied what, and by which policy.
    denial: Option<String>,
    has_expired: bool,
    is_listing: bool,
    /// Where the bucket is, if the request went to another region.
    pub region: Option<String>,
}

impl Refusal {
    pub fn new(
        status: u16,
        headers: &HeaderMap,
        body: &str,
        query: &str,
        is_listing: bool,
    ) -> Self {
        let header = |name: &str| Some(headers.get(name)?.to_str().ok()?.to_owned());
        let legal = xml::with_legal_characters(body);
        let document = roxmltree::Document::parse(&legal).ok();
        let element = |name| Some(xml::text_of(document.as_ref()?.root(), name)?.to_owned());
        let code =
            element("Code").or_else(|| header("x-ms-error-code")).or_else(|| oauth_code(body));
        let code = code.filter(|code| code.len() < 80 && is_made_of(code, "._ "));
        let denial = element("Details").or_else(|| element("Message")).filter(|text| {
            code.as_deref() == Some("AccessDenied")
                && (text.contains("is not authorized") || text.contains("does not have"))
        });
        let is_misdirected = is_misdirected(status, code.as_deref().unwrap_or_default());
        let region = header("x-amz-bucket-region").or_else(|| element("Region"));
        Self {
            status,
            code,
            denial,
            has_expired: matches!(status, 400 | 401 | 403)
                && (body.contains("ExpiredToken")
                    || body.contains(" expired")
                    || has_sas_expired(query)),
            is_listing,
            region: region.filter(|region| is_misdirected && is_region(region)),
        }
    }

    /// A 404 alone could also be a missing bucket, or a server that is not a store.
    pub fn is_absent_file(&self) -> bool {
        self.status == 404
            && matches!(self.code.as_deref(), Some("NoSuchKey" | "BlobNotFound" | "PathNotFound"))
    }

    pub fn is_passing(&self) -> bool {
        matches!(self.status, 408 | 429 | 500..)
    }

    pub fn summary(&self) -> String {
        match &self.code {
            Some(code) => format!("HTTP {} {code}", self.status),
            None => format!("HTTP {}", self.status),
        }
    }

    pub fn fault(&self, bucket: &Bucket) -> Fault {
        let summary = self.summary();
        if let Some(region) = &self.region {
            return Fault::misconfigured(
                format!("the bucket is in the region {region}"),
                format!("Set region = \"{region}\" in its [stores.NAME] table"),
            );
        }
        if self.has_expired {
            return Fault::denied(
                format!("the token has expired ({summary})"),
                "Give a new one and send SIGHUP, or use a role or workload identity, which is renewed",
            );
        }
        match (self.status, self.code.as_deref().unwrap_or_default()) {
            (_, "NoSuchBucket") => Fault::unavailable("the bucket does not exist", CHECK_NAME),
            (_, "ContainerNotFound" | "FilesystemNotFound") => {
                Fault::unavailable("the container does not exist", CHECK_NAME)
            }
            (status, code) if is_misdirected(status, code) => Fault::misconfigured(
                format!("the bucket seems to be in another region ({summary})"),
                "Set `region` in its [stores.NAME] table",
            ),
            (_, "RequestTimeTooSkewed") => Fault::denied(
                "this machine's clock is too far from the store's",
                "Correct the clock",
            ),
            (401, _)
            | (
                _,
                "InvalidAccessKeyId"
                | "SignatureDoesNotMatch"
                | "InvalidToken"
                | "InvalidTokenId"
                | "InvalidSecurity"
                | "AuthenticationFailed"
                | "InvalidAuthenticationInfo",
            ) => Fault::denied(
                format!("the credentials were rejected ({summary})"),
                bucket.login_advice(),
            ),
            (403, _) => Fault::denied(
                format!("access is denied ({})", self.denial.as_ref().unwrap_or(&summary)),
                self.permission_advice(bucket),
            ),
            _ if self.is_passing() => Fault::unavailable(
                format!("the store is failing or overloaded ({summary})"),
                "Check the store. If it is throttling, set `poll_interval` to 1m or more",
            ),
            _ => {
                Fault::unavailable(format!("the store refused the request ({summary})"), CHECK_NAME)
            }
        }
    }

    fn permission_advice(&self, bucket: &Bucket) -> String {
        match bucket {
            Bucket::S3(name) if self.is_listing => {
                format!("Allow s3:ListBucket on the bucket {name}")
            }
            Bucket::S3(name) => format!(
                "Allow s3:GetObject on the checkpoint and s3:ListBucket on the bucket {name}, and \
                 kms:Decrypt if it is encrypted with a KMS key"
            ),
            Bucket::Gcs(name) => format!(
                "Grant storage.objects.list and storage.objects.get (roles/storage.objectViewer) on the bucket {name}"
            ),
            Bucket::Azure { container, .. } => format!(
                "Grant Storage Blob Data Reader on the container {container}, or a SAS with read \
                 and list. Check the key and the account's firewall too"
            ),
        }
    }
}

const CHECK_NAME: &str =
    "Check the name in the location, and `endpoint` in its [stores.NAME] table";

fn is_misdirected(status: u16, code: &str) -> bool {
    matches!(status, 301 | 307)
        || matches!(code, "AuthorizationHeaderMalformed" | "IllegalLocationConstraintException")
}

/// Such as `invalid_client AADSTS7000215`.
fn oauth_code(body: &str) -> Option<String> {
    let answer: serde_json::Value = serde_json::from_str(body).ok()?;
    let error = answer["error"].as_str()?;
    Some(match answer["error_codes"][0].as_u64() {
        Some(number) => format!("{error} AADSTS{number}"),
        None => error.to_owned(),
    })
}

/// Azure words an expired SAS token in several ways, so the end date in the token is read instead.
fn has_sas_expired(query: &str) -> bool {
    let now = humantime::format_rfc3339_seconds(SystemTime::now()).to_string();
    // A SAS date is in UTC and is a prefix of this format, so the two compare as text.
    url::form_urlencoded::parse(query.as_bytes())
        .any(|(key, end)| key == "se" && end.trim_end_matches('Z') < now.as_str())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refusal(status: u16, code: &str, more: &str, query: &str) -> Refusal {
        let body =
            format!("<Error><Code>{code}</Code>{more}<RequestId>4442587F</RequestId></Error>");
        Refusal::new(status, &HeaderMap::new(), &body, query, false)
    }

    fn words(refusal: &Refusal) -> String {
        let fault = refusal.fault(&Bucket::S3("lake".into()));
        format!("{}. {}", fault.why, fault.next)
    }

    #[test]
    fn each_refusal_says_what_to_fix_and_keeps_nothing_that_varies_or_is_secret() {
        let denial = "<Message>User: arn:aws:iam::1:user/a is not authorized to perform: kms:Decrypt</Message>";
        for (status, code, more, expected) in [
            (404, "NoSuchBucket", "", "the bucket does not exist"),
            (404, "ContainerNotFound", "", "the container does not exist"),
            (403, "AccessDenied", "", "Allow s3:GetObject"),
            (403, "AccessDenied", denial, "user/a is not authorized to perform: kms:Decrypt"),
            (400, "ExpiredToken", "<Token-0>HUSH</Token-0>", "the token has expired"),
            (
                401,
                "InvalidAuthenticationInfo",
                "<Detail>The token is expired.</Detail>",
                "has expired",
            ),
            (
                403,
                "SignatureDoesNotMatch",
                "<CanonicalRequest>HUSH</CanonicalRequest>",
                "were rejected",
            ),
            (403, "RequestTimeTooSkewed", "", "Correct the clock"),
            (
                400,
                "AuthorizationHeaderMalformed",
                "<Region>eu-west-1</Region>",
                "region = \"eu-west-1\"",
            ),
            (301, "PermanentRedirect", "", "Set `region`"),
            (503, "SlowDown", "", "overloaded (HTTP 503 SlowDown)"),
        ] {
            let refusal = refusal(status, code, more, "sig=HUSH");
            let words = words(&refusal);
            assert!(words.contains(expected), "{words}");
            assert!(!words.contains("HUSH") && !words.contains("4442587F"), "{words}");
            assert!(!refusal.is_absent_file());
        }
    }

    #[test]
    fn a_file_is_absent_only_if_the_store_says_so() {
        assert!(refusal(404, "NoSuchKey", "", "").is_absent_file());
        assert!(
            !Refusal::new(404, &HeaderMap::new(), "<h1>Not Found</h1>", "", false).is_absent_file()
        );
    }

    #[test]
    fn a_refused_sas_token_is_called_expired_only_past_its_end() {
        for (end, has_expired) in
            [("2020-01-01", true), ("2020-01-01T10%3A00Z", true), ("2999-01-01", false)]
        {
            assert_eq!(
                refusal(403, "AuthorizationFailure", "", &format!("se={end}")).has_expired,
                has_expired
            );
        }
    }
}

//! Each grant of Strimzi's login handler commits.

use std::fs;
use std::time::{Duration, SystemTime};

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::http::Request;
use crate::identity_provider::{accepting, token};
use crate::job::Job;
use crate::properties::{self, file};
use crate::refusals::assert_one_shots_say;

fn login(options: &str) -> String {
    properties::with_handler(
        "io.strimzi.kafka.oauth.client.JaasClientOauthLoginCallbackHandler",
        &format!("oauth.sasl.extension.logicalCluster=\"lkc-1\" {options}"),
    )
}

fn job(endpoint: &str, options: &str) -> Job {
    let options = format!(
        "oauth.token.endpoint.uri=\"{endpoint}\" oauth.client.id=oauth {options} \
         oauth.ssl.truststore.location=\"{}\" oauth.ssl.truststore.password=secret-of-truststore",
        file("trust.p12")
    );
    Job::new("OAUTH", &login(&options))
}

fn has_client_secret(request: &Request) -> bool {
    let expected = format!("Basic {}", BASE64_STANDARD.encode("oauth:secret-of-oauth"));
    request.header("authorization") == Some(&expected)
}

#[test]
fn a_client_secret_from_an_option_or_from_the_variable_that_beats_it() {
    let endpoint = accepting(|request| {
        has_client_secret(request)
            && request.body == "grant_type=client_credentials&scope=a+b&audience=kafka"
    });
    let with_secret = |secret| {
        job(
            &endpoint,
            &format!("oauth.client.secret={secret} oauth.scope=\"a b\" oauth.audience=kafka"),
        )
    };
    with_secret("secret-of-oauth").assert_commits();

    let mut job = with_secret("secret-of-nobody");
    assert_one_shots_say(&job, &["invalid_grant", "Check the client id"]);
    job.environment.push(("OAUTH_CLIENT_SECRET", "secret-of-oauth".into()));
    job.assert_commits();
}

#[test]
fn the_client_secret_is_url_encoded_unless_that_is_turned_off() {
    for (line, sent) in [
        ("", "oauth:secret-of-ab%2Bcd%2Fef%3D"),
        ("sasl.oauthbearer.header.urlencode=true", "oauth:secret-of-ab%2Bcd%2Fef%3D"),
        ("sasl.oauthbearer.header.urlencode=false", "oauth:secret-of-ab+cd/ef="),
    ] {
        let expected = format!("Basic {}", BASE64_STANDARD.encode(sent));
        let endpoint = accepting(move |request| request.header("authorization") == Some(&expected));
        let job = job(&endpoint, "oauth.client.secret=\"secret-of-ab+cd/ef=\"");
        job.set_properties(&(fs::read_to_string(job.path("client.properties")).unwrap() + line));
        job.assert_commits();
    }
}

#[test]
fn a_refresh_token_a_password_and_an_assertion() {
    for (options, form) in [
        (
            "oauth.refresh.token=secret-of-refresh",
            "grant_type=refresh_token&refresh_token=secret-of-refresh",
        ),
        (
            "oauth.password.grant.username=ann oauth.password.grant.password=secret-of-ann",
            "grant_type=password&username=ann&password=secret-of-ann",
        ),
        (
            "oauth.client.assertion=secret-of-pod oauth.client.assertion.type=own",
            "grant_type=client_credentials&client_assertion_type=own&client_assertion=secret-of-pod",
        ),
    ] {
        let endpoint = accepting(move |request| request.body == format!("{form}&client_id=oauth"));
        job(&endpoint, options).assert_commits();
    }
}

#[test]
fn an_access_token_as_text_or_in_a_file() {
    let token = token("kafka", SystemTime::now() + Duration::from_secs(3600));
    Job::new("OAUTH", &login(&format!("oauth.access.token=\"{token}\""))).assert_commits();

    let job = Job::new("OAUTH", "");
    fs::write(job.path("token"), token).unwrap();
    job.set_properties(&login(&format!("oauth.access.token.location=\"{}\"", job.path("token"))));
    job.assert_commits();
}

#[test]
fn the_endpoints_host_name_is_checked_unless_that_is_turned_off() {
    let endpoint = accepting(has_client_secret).replace("localhost", "127.0.0.1");
    let secret = "oauth.client.secret=secret-of-oauth";
    assert_one_shots_say(&job(&endpoint, secret), &["cannot be reached", "certificate"]);
    job(&endpoint, &format!("{secret} oauth.ssl.endpoint.identification.algorithm=\"\""))
        .assert_commits();
}

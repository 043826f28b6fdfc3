//! Google Managed Kafka's login, with each kind of application default credentials.

use std::fs;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::{Value, json};

use crate::http::{self, Request};
use crate::identity_provider::verified;
use crate::job::Job;
use crate::properties;
use crate::refusals::assert_one_shots_say;

const EMAIL: &str = "oauth@project.example";

fn job() -> Job {
    let handler = "com.google.cloud.hosted.kafka.auth.GcpLoginCallbackHandler";
    Job::new("GOOGLE", &properties::with_handler(handler, ""))
}

/// Answers as Google's token endpoint and as its metadata server.
fn google(accepts: impl Fn(&Request) -> bool + Send + 'static) -> String {
    http::serve("http", move |request| {
        if !accepts(request) {
            return (400, json!({"error": "invalid_grant"}).to_string());
        }
        if request.path().ends_with("/email") {
            return (200, EMAIL.into());
        }
        let mut answer = json!({"access_token": format!("secret-of-{EMAIL}"), "expires_in": 3599});
        if request.field("grant_type") == "refresh_token" {
            let claims = BASE64_URL_SAFE_NO_PAD.encode(json!({"email": EMAIL}).to_string());
            answer["id_token"] = format!("e30.{claims}.c2ln").into();
        }
        (200, answer.to_string())
    })
}

fn with_credentials(credentials: &Value) -> Job {
    let mut job = job();
    fs::write(job.path("key.json"), credentials.to_string()).unwrap();
    job.environment.push(("GOOGLE_APPLICATION_CREDENTIALS", job.path("key.json")));
    job
}

#[test]
fn a_service_accounts_key() {
    let endpoint = google(|request| {
        verified(&request.field("assertion"), "token.key").is_some_and(|[header, claims]| {
            request.field("grant_type") == "urn:ietf:params:oauth:grant-type:jwt-bearer"
                && (header["kid"] == "k1" && claims["iss"] == EMAIL)
                && claims["aud"] == "https://oauth2.googleapis.com/token"
                && claims["scope"] == "https://www.googleapis.com/auth/cloud-platform"
        })
    });
    let key = json!({
        "type": "service_account", "client_email": EMAIL, "private_key_id": "k1",
        "private_key": properties::content("token.key"), "token_uri": endpoint,
    });
    with_credentials(&key).assert_commits();

    let mut someone_else = with_credentials(&key);
    someone_else
        .environment
        .push(("GOOGLE_MANAGED_KAFKA_AUTH_PRINCIPAL", "ann@project.example".into()));
    assert_one_shots_say(&someone_else, &["Google credentials", "roles/managedkafka.client"]);
}

#[test]
fn a_users_login_in_gclouds_folder() {
    let endpoint = google(|request| {
        request.body
            == "grant_type=refresh_token&client_id=a&client_secret=secret-of-a&refresh_token=secret-of-b"
    });
    let login = json!({
        "type": "authorized_user", "client_id": "a", "client_secret": "secret-of-a",
        "refresh_token": "secret-of-b", "token_uri": endpoint,
    });
    let mut job = job();
    fs::write(job.path("application_default_credentials.json"), login.to_string()).unwrap();
    job.environment.push(("CLOUDSDK_CONFIG", job.path("")));
    job.assert_commits();
}

#[test]
fn the_machines_service_account() {
    let mut job = job();
    assert_one_shots_say(&job, &["no Google credentials file", "GOOGLE_APPLICATION_CREDENTIALS"]);

    let server = google(|request| {
        request.header("metadata-flavor") == Some("Google")
            && request.path().starts_with("/computeMetadata/v1/instance/service-accounts/default/")
    });
    job.environment.push(("GCE_METADATA_HOST", server.replace("http://", "")));
    job.assert_commits();
}

#[test]
fn a_credentials_file_that_cannot_be_used_is_named_offline() {
    for (credentials, words) in [
        (json!({"type": "external_account"}), "neither a service account's key nor a user's login"),
        (
            json!({"type": "service_account", "client_email": EMAIL, "private_key": "secret-of-x"}),
            "damaged private_key",
        ),
        (json!("secret-of-x"), "has no type"),
    ] {
        let refusal = with_credentials(&credentials).run(&["check", "--offline"]).expect_code(78);
        assert!(
            refusal.stderr.contains("key.json") && refusal.stderr.contains(words),
            "{refusal:?}"
        );
    }
}

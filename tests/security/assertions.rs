//! Kafka's logins with a JWT assertion. Kafka's own tool must get in with the same file, which
//! shows that the endpoint here is not shaped to our client.

use std::fs;

use crate::http::Request;
use crate::identity_provider::{accepting, verified};
use crate::job::Job;
use crate::mechanisms::works_for_us_and_for_kafkas_tool;
use crate::properties::{self, file};
use crate::refusals::assert_one_shots_say;

/// In `keys`, a `*` stands for the start that every assertion key has.
fn login(endpoint: &str, keys: &str) -> String {
    let without_secret = properties::oauth(endpoint, "").replace("clientSecret=\"\"", "");
    without_secret + &keys.replace('*', "sasl.oauthbearer.assertion.")
}

fn java_may_use(endpoint: &str, files: &str) -> String {
    let property = "-Dorg.apache.kafka.sasl.oauthbearer.allowed";
    format!("{property}.urls={endpoint} {property}.files={files}")
}

fn client_assertion(request: &Request) -> Option<String> {
    let is_right = request.field("grant_type") == "client_credentials"
        && request.field("client_id") == "oauth"
        && request.field("client_assertion_type")
            == "urn:ietf:params:oauth:client-assertion-type:jwt-bearer"
        && request.header("authorization").is_none();
    is_right.then(|| request.field("client_assertion"))
}

#[test]
fn the_jwt_bearer_grant_with_an_rsa_key_and_a_template() {
    let endpoint = accepting(|request| {
        let Some([header, claims]) = verified(&request.field("assertion"), "token.key") else {
            return false;
        };
        let lasts = claims["exp"].as_u64().unwrap() - claims["nbf"].as_u64().unwrap();
        request.field("grant_type") == "urn:ietf:params:oauth:grant-type:jwt-bearer"
            && request.field("scope") == "commit"
            && (header["alg"] == "RS256" && header["kid"] == "k1")
            && (claims["iss"] == "from-key" && claims["aud"] == "from-template")
            && (lasts == 660 && claims["jti"].is_string())
    });
    let template = tempfile::NamedTempFile::new().unwrap();
    fs::write(&template, r#"{"header": {"kid": "k1"}, "payload": {"aud": "from-template"}}"#)
        .unwrap();
    let (key, template) = (file("token.key"), template.path().display());
    let keys = format!(
        "sasl.oauthbearer.jwt.retriever.class=org.apache.kafka.common.security.oauthbearer.JwtBearerJwtRetriever\n\
         *private.key.file={key}\n*template.file={template}\n*claim.iss=from-key\n*claim.aud=from-key\n\
         *claim.exp.seconds=600\n*claim.jti.include=true\nsasl.oauthbearer.scope=commit"
    );
    works_for_us_and_for_kafkas_tool(
        "OAUTH",
        &login(&endpoint, &keys),
        &java_may_use(&endpoint, &format!("{key},{template}")),
    );
}

#[test]
fn a_client_assertion_with_an_encrypted_ec_key() {
    let endpoint = accepting(|request| {
        let assertion = client_assertion(request).and_then(|jwt| verified(&jwt, "client.key"));
        assertion
            .is_some_and(|[header, claims]| header["alg"] == "ES256" && claims["iss"] == "oauth")
    });
    let key = file("client-encrypted.key");
    let keys = format!("*private.key.file={key}\n*private.key.passphrase=secret-of-key\n");
    // Kafka needs these two keys as well. Here the key and the client id imply them.
    Job::new("OAUTH", &login(&endpoint, &keys)).assert_commits();
    let in_full = login(&endpoint, &format!("{keys}*algorithm=ES256\n*claim.iss=oauth"));
    works_for_us_and_for_kafkas_tool("OAUTH", &in_full, &java_may_use(&endpoint, &key));

    let unknown_key = format!("*private.key.file={}", file("stranger.key"));
    let job = Job::new("OAUTH", &login(&endpoint, &unknown_key));
    assert_one_shots_say(&job, &["invalid_grant", "knows the assertion's key"]);
}

#[test]
fn a_client_assertion_that_something_else_keeps_in_a_file() {
    let endpoint =
        accepting(|request| client_assertion(request).is_some_and(|jwt| jwt == "secret-of-pod"));
    let job = Job::new("OAUTH", "");
    let path = job.path("assertion");
    job.set_properties(&login(&endpoint, &format!("*file={path}")));
    job.while_running(|daemon| {
        daemon.wait_for_log(&["ERROR", &path, "cannot be read"]);
        fs::write(&path, "secret-of-pod\n").unwrap();
        job.group.wait_for(&job.offsets_of(0));
    });
}

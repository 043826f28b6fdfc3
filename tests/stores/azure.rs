//! The ways to log in to Azure.

use crate::rig::{Job, Kind, Place, Requests, Run, account_sas, http, proxy_to};
use crate::support::stack;

#[test]
fn an_account_key_works_from_the_table_or_the_environment() {
    let place = Place::new(Kind::Azure);
    let (job, key) = (Job::new(&place), stack::var("AZURITE_KEY"));
    Run::new(&[&place.table_with("account_key = { env = 'KEY' }"), &job.query()])
        .env("KEY", &key)
        .syncs(&job, 1);
    Run::new(&[&job.query()])
        .env("AZURE_STORAGE_ACCOUNT_KEY", &key)
        .env("AZURE_STORAGE_ENDPOINT", stack::var("AZURITE_ENDPOINT"))
        .syncs(&job, 2);
    Run::new(&[&place.table_with("account_key = 'd3Jvbmc='"), &job.query()])
        .fails(&job, &["store_denied", "key"]);
}

#[test]
fn an_expired_sas_token_says_so_without_showing_it() {
    let place = Place::new(Kind::Azure);
    let job = Job::new(&place);
    Run::new(&[&place.table(), &job.query()]).syncs(&job, 1);
    let login = format!("sas_token = '?{}'", account_sas("rl", "2020-01-01"));
    let log = Run::new(&[&place.table_with(&login), &job.query()])
        .fails(&job, &["the token has expired"]);
    assert!(!log.contains("sig="), "{log}");
}

/// Azurite takes tokens only over TLS, so this shows no more than that each one is sent.
#[test]
fn each_identity_fetches_a_token_and_a_refusal_gives_its_code() {
    let place = Place::new(Kind::Azure);
    let job = Job::new(&place);
    let calls = Requests::record(place.proxy());
    let entra = proxy_to(&stack::var("AZURITE_ENDPOINT"));
    let address = format!("http://{}", entra.address);
    let run = |login: &str| {
        Run::new(&[&place.table_with(login), &job.query()])
            .env("AZURE_AUTHORITY_HOST", &address)
            .env("IDENTITY_ENDPOINT", format!("{address}/identity"))
    };
    let application = "tenant_id = 'tenant'\nclient_id = 'app'\nclient_secret = 'HUSH'";
    let workload = run("")
        .without(&["AZURE_STORAGE_ACCOUNT_KEY"])
        .env("AZURE_CLIENT_ID", "app")
        .env("AZURE_TENANT_ID", "pod");
    let file = workload.write("token", "projected-token");
    for (run, token, asked) in [
        (run(application), "for-application", "POST /tenant/oauth2"),
        (run("client_id = 'assigned'"), "for-machine", "client_id=assigned"),
        (workload.env("AZURE_FEDERATED_TOKEN_FILE", file), "for-workload", "POST /pod/oauth2"),
    ] {
        let answer =
            format!(r#"{{"access_token":"{token}","expires_in":3600,"expires_on":"4000000000"}}"#);
        let logins = Requests::answer(&entra, move |_| http("200 OK", &answer));
        assert!(!run.once().stderr.contains(token));
        assert_eq!(logins.count(asked), 1);
        assert!(calls.count(&format!("Bearer {token}")) > 0);
    }

    let refusal =
        r#"{"error":"invalid_client","error_codes":[7000222],"error_description":"HUSH"}"#;
    Requests::answer(&entra, |_| http("401 Unauthorized", refusal));
    let log = run(application).fails(&job, &["no access token", "AADSTS7000222"]);
    assert!(!log.contains("HUSH"), "{log}");
}

//! The ways to log in to GCS. MinIO checks none of them, so the tests look at what is sent.

use openssl::pkey::PKey;
use openssl::rsa::Rsa;
use serde_json::json;

use crate::rig::{Job, Kind, Place, Requests, Run, http, proxy_to};
use crate::support::stack;
use crate::support::wait::eventually;

#[test]
fn a_service_account_key_signs_from_the_table_or_the_environment() {
    let place = Place::new(Kind::Gcs);
    let (job, calls) = (Job::new(&place), Requests::record(place.proxy()));
    let pem =
        PKey::from_rsa(Rsa::generate(2048).unwrap()).unwrap().private_key_to_pem_pkcs8().unwrap();
    let key = json!({
        "type": "service_account",
        "client_email": "reader@example.test",
        "private_key_id": "1",
        "private_key": String::from_utf8(pem).unwrap(),
    });
    let from_environment =
        Run::new(&[&place.table_with(""), &job.query()]).without(&["GOOGLE_BEARER_TOKEN"]);
    let file = from_environment.write("key.json", &format!("{key:#}"));
    let login = format!("service_account_key = {{ file = '{file}' }}");
    Run::new(&[&place.table_with(&login), &job.query()]).syncs(&job, 1);
    let from_environment = from_environment.env("GOOGLE_APPLICATION_CREDENTIALS", &file);
    from_environment.syncs(&job, 2);
    assert_eq!(calls.count("Bearer eyJ"), calls.count("GET /"));

    from_environment.write("key.json", r#"{"type":"HUSH"}"#);
    let log = from_environment.fails(&job, &["the Google credentials are missing, damaged"]);
    assert!(!log.contains("HUSH"), "{log}");
}

#[test]
fn a_workloads_token_is_fetched_and_renewed() {
    let place = Place::new(Kind::Gcs);
    let (job, calls) = (Job::new(&place), Requests::record(place.proxy()));
    let run = || Run::new(&[&place.table_with(""), &job.query()]).without(&["GOOGLE_BEARER_TOKEN"]);
    run().fails(&job, &["no access token", "GOOGLE_APPLICATION_CREDENTIALS"]);

    let metadata = proxy_to(&stack::var("MINIO_ENDPOINT"));
    let mut serial = 0;
    Requests::answer(&metadata, move |_| {
        serial += 1;
        http(
            "200 OK",
            &json!({ "access_token": format!("token-{serial}"), "expires_in": 2 }).to_string(),
        )
    });
    let run = run().env("GCE_METADATA_HOST", metadata.address);
    let _daemon = run.start();
    job.wait_for(0);
    eventually("a later token", || {
        (calls.count("Bearer token-") > calls.count("Bearer token-1")).then_some(())
    });
}

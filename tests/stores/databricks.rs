//! The ways to log in to a workspace, and its limits.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::rig::files_api::{CLIENT_ID, CLIENT_SECRET, TOKEN};
use crate::rig::{Job, Kind, Place, Requests, Run, http};
use crate::support::wait::eventually;
use crate::support::{stack, unique};

fn volume_and_job() -> (Place, Job) {
    let place = Place::new(Kind::Databricks);
    let job = Job::new(&place);
    (place, job)
}

#[test]
fn databricks_own_sdk_reads_the_stand_in_through_pages_throttling_and_new_tokens() {
    let place = Place::new(Kind::Databricks);
    for (file, content) in
        [("a/0", "zero"), ("a/empty", ""), ("a/größe 50%+#&?", "odd"), ("a/sub/x", "")]
    {
        place.put(file, content);
    }
    let (api, volume) = (place.files_api(), place.url.replace("dbfs:", ""));
    let read = |login: &[&str]| {
        let host = format!("DATABRICKS_HOST={}", api.url);
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/stores/databricks_sdk.py");
        let folders = [format!("{volume}/a"), format!("{volume}/absent")];
        let printed = stack::call(
            &[&["databricks_python", &host], login, &[script, &folders[0], &folders[1]]].concat(),
        );
        serde_json::from_str::<Value>(&printed).unwrap()
    };
    {
        let mut workspace = api.workspace();
        (workspace.largest_page, workspace.throttles) = (2, vec![1]);
        // The SDK renews a token that has less than 40 s left.
        workspace.token_lifetime = Duration::from_secs(30);
    }
    let expected =
        json!([{"0": "zero", "empty": "", "größe 50%+#&?": "odd", "sub": "folder"}, "NotFound"]);
    let principal = [
        format!("DATABRICKS_CLIENT_ID={CLIENT_ID}"),
        format!("DATABRICKS_CLIENT_SECRET={CLIENT_SECRET}"),
    ];
    assert_eq!(read(&["DATABRICKS_AUTH_TYPE=oauth-m2m", &principal[0], &principal[1]]), expected);
    assert_eq!(api.workspace().answered(429), 1);
    assert!(api.workspace().tokens.len() > 1);

    api.workspace().is_granted = false;
    let token = format!("DATABRICKS_TOKEN={TOKEN}");
    assert_eq!(
        read(&["DATABRICKS_AUTH_TYPE=pat", &token]),
        json!(["PermissionDenied", "PermissionDenied"])
    );
}

#[test]
fn the_usual_variables_are_enough_with_either_login() {
    let (place, job) = volume_and_job();
    let host = format!("{}/browse?o=1\n", place.files_api().url);
    let run = || {
        Run::new(&[&job.query_at(&job.url().replace("dbfs:", ""))]).env("DATABRICKS_HOST", &host)
    };
    let principal = || {
        run().env("DATABRICKS_CLIENT_ID", CLIENT_ID).env("DATABRICKS_CLIENT_SECRET", CLIENT_SECRET)
    };
    run().env("DATABRICKS_TOKEN", TOKEN).syncs(&job, 1);
    principal().syncs(&job, 2);
    let both = || principal().env("DATABRICKS_TOKEN", "stale");
    both().env("DATABRICKS_AUTH_TYPE", "oauth-m2m").syncs(&job, 3);
    both().fails(&job, &["DATABRICKS_AUTH_TYPE"]);
    run().fails(&job, &["there is no Databricks login"]);
    Run::new(&[&job.query()]).fails(&job, &["no Databricks workspace is named", "DATABRICKS_HOST"]);
}

#[test]
fn the_variables_login_is_not_sent_to_another_workspace() {
    let (place, job) = volume_and_job();
    Run::new(&[&place.table_with(""), &job.query()])
        .env("DATABRICKS_HOST", "http://127.0.0.1:1")
        .env("DATABRICKS_TOKEN", TOKEN)
        .fails(&job, &["the variables or the profile are for another workspace"]);
    assert_eq!(place.files_api().workspace().requests, []);
}

#[test]
fn a_host_that_does_not_describe_itself_has_the_usual_token_endpoint() {
    let (place, job) = volume_and_job();
    let answer = |status| {
        Requests::answer(place.proxy(), move |request| {
            http(status, "").filter(|_| request.contains("/.well-known/"))
        })
    };
    answer("404 Not Found");
    Run::new(&[&place.table(), &job.query()]).syncs(&job, 1);
    answer("503 Busy");
    Run::new(&[&place.table(), &job.query()]).fails(&job, &["store_unavailable", "answered 503"]);
}

#[test]
fn the_secret_goes_to_the_named_host_whichever_the_host_names() {
    let (place, job) = volume_and_job();
    // The stand-in names its own address, and the table names the proxy in front of it.
    let requests = Requests::record(place.proxy());
    Run::new(&[&place.table(), &job.query()]).syncs(&job, 1);
    assert_eq!(requests.count("POST /oidc/v1/token"), 1);
}

#[test]
fn a_wrong_token_or_secret_says_so_without_showing_it() {
    let (place, job) = volume_and_job();
    for (login, words) in [
        ("bearer_token = 'HUSH'", "the token was rejected"),
        (&place.login.replace("dose", "wrong"), "invalid_client"),
    ] {
        let log = Run::new(&[&place.table_with(login), &job.query()])
            .fails(&job, &["store_denied", words]);
        assert!(!log.contains("HUSH"), "{log}");
    }
}

#[test]
fn a_token_is_renewed_before_it_ends() {
    let (place, job) = volume_and_job();
    let api = place.files_api();
    api.workspace().token_lifetime = Duration::from_secs(5);
    let daemon = Run::new(&[&place.table(), &job.query()]).start();
    eventually("a third token", || (api.workspace().tokens.len() >= 3).then_some(()));
    job.advance_to(1);
    assert_eq!(api.workspace().answered(403), 0);
    assert!(!daemon.log().contains("HUSH") && !daemon.log().contains("store_denied"));
}

#[test]
fn a_token_that_ends_early_is_replaced() {
    let (place, job) = volume_and_job();
    let _daemon = Run::new(&[&place.table(), &job.query()]).start();
    job.wait_for(0);
    place.files_api().workspace().tokens[0].1 = Instant::now();
    job.advance_to(1);
    assert_eq!(place.files_api().workspace().tokens.len(), 2);
}

#[test]
fn short_and_empty_pages_do_not_end_a_listing() {
    let (place, job) = volume_and_job();
    job.finish_all(1..5);
    place.files_api().workspace().largest_page = 2;
    // The token is that of the first name there could be.
    Requests::answer(place.proxy(), |request| {
        let is_first_page = request.contains("/directories/") && !request.contains("page_token");
        http("200 OK", r#"{"next_page_token": "IQ=="}"#).filter(|_| is_first_page)
    });
    Run::new(&[&place.table(), &job.query_at(&format!("{}/*", place.url))]).syncs(&job, 5);
}

#[test]
fn retry_after_pauses_every_query_and_is_reported() {
    let (place, job) = volume_and_job();
    let (other, api) = (Job::new(&place), place.files_api());
    // With one request at a time, none is under way when the refusal comes.
    let table = place.table() + "concurrency = 1";
    let mut daemon = Run::new(&[&table, &job.query(), &other.query()]).start();
    job.wait_for(0);
    api.workspace().throttles = vec![3];
    daemon.wait_for_log(&["WARN", "is throttling requests, which slows the polls"]);
    job.advance_to(1);
    other.advance_to(1);
    let requests = api.workspace().requests.clone();
    let refused = requests.iter().position(|(_, status)| *status == 429).unwrap();
    assert!(requests[refused + 1].0 - requests[refused].0 >= Duration::from_secs(3));
    assert_eq!(daemon.lines_with(&["store_unavailable"]), [""; 0]);

    api.workspace().throttles = vec![300];
    daemon.wait_for_log(&["store_unavailable", &job.path, "is throttling requests"]);
    daemon.wait_for_log(&["store_unavailable", &other.path, "is throttling requests"]);
    assert_eq!(api.workspace().requests.last().unwrap().1, 429);
}

#[test]
fn the_tables_of_one_workspace_share_the_lowest_rate_and_say_when_it_slows_the_polls() {
    let place = Place::new(Kind::Databricks);
    let jobs = [(); 3].map(|()| Job::new(&place));
    let slower =
        place.table().replace(&place.url, &jobs[0].url()).replace("[stores.", "[stores.slow-");
    let mut tables = vec![place.table(), slower + "requests_per_second = 4"];
    tables.extend(jobs.iter().map(Job::query));
    let started = Instant::now();
    let mut daemon = Run::new(&tables.iter().map(String::as_str).collect::<Vec<_>>()).start();
    daemon.wait_for_log(&["WARN", "own rate limit slows the polls", "requests_per_second=4"]);
    jobs.iter().for_each(|job| job.advance_to(1));
    let requests = place.files_api().workspace().requests.len();
    assert!(requests as f64 <= 4.0 * started.elapsed().as_secs_f64() + 1.0, "{requests}");
    assert_eq!(daemon.lines_with(&["slows the polls"]).len(), 1);
    assert_eq!(daemon.lines_with(&["store_unavailable"]), [""; 0]);
}

#[test]
fn a_server_that_is_not_a_workspace_does_not_pass_for_an_empty_volume() {
    let (place, job) = volume_and_job();
    let table = place.table_with(&format!("bearer_token = '{TOKEN}'"));
    for (status, words) in [
        ("200 OK", "not one of the Files API"),
        ("302 Found\r\nlocation: /login.html", "HTTP 302"),
        ("404 Not Found", "the host is their workspace"),
        ("500 Oops", "is failing"),
    ] {
        Requests::answer(place.proxy(), move |_| http(status, "<html>Sign in</html>"));
        Run::new(&[&table, &job.query()]).fails(&job, &["store_unavailable", words]);
    }
}

#[test]
fn a_volumes_path_that_is_on_this_machine_stays_local() {
    let (disk, name) = (Place::new(Kind::Local), unique("job"));
    let job = Job::at(&disk, &format!("Volumes/disk/{name}"), &name);
    // The folder becomes the root of a file system in which everything else is as it was.
    let enter = r#"root=$1; shift
        for each in /*; do [ ! -d "$each" ] || [ "$each" = /Volumes ] || { mkdir "$root$each" && mount --rbind "$each" "$root$each"; }; done
        exec unshare --root "$root" "$@""#;
    let root = disk.folder();
    Run::new(&[&job.query_at(&format!("/{}", job.path))])
        .under(&[
            "unshare",
            "--map-root-user",
            "--mount",
            "sh",
            "-c",
            enter,
            "sh",
            root.to_str().unwrap(),
        ])
        .syncs(&job, 1);
}

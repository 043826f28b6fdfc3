//! The ways to log in to S3, and what AWS answers that MinIO does not.

use std::time::{Duration, SystemTime};

use crate::rig::{Job, Kind, Place, Requests, Run, http, minio, proxy_to};
use crate::support::{stack, unique};

const DUMMY_KEYS: &[&str] = &["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"];
const ROLE: &str = "arn:aws:iam::123456789012:role/reader";

fn bucket_and_job() -> (Place, Job) {
    let place = Place::new(Kind::S3);
    let job = Job::new(&place);
    (place, job)
}

fn keys(user: &str) -> String {
    format!("aws_access_key_id = {user}\naws_secret_access_key = {user}-password\n")
}

fn in_seconds(seconds: u64) -> String {
    humantime::format_rfc3339_seconds(SystemTime::now() + Duration::from_secs(seconds)).to_string()
}

fn with_profiles(run: Run, profiles: &str) -> Run {
    let file = run.write("aws-config", profiles);
    run.env("AWS_CONFIG_FILE", file)
}

fn another_reader(place: &Place, actions: &[&str]) -> String {
    let user = unique("user");
    stack::call(&[&["minio_add_reader", &user, &place.name], actions].concat());
    user
}

#[test]
fn the_environment_alone_is_enough_even_with_a_newline_after_a_key() {
    let (place, job) = bucket_and_job();
    Run::new(&[&job.query()])
        .env("AWS_ENDPOINT_URL", stack::var("MINIO_ENDPOINT"))
        .env("AWS_ACCESS_KEY_ID", format!("{}\n", place.name))
        .env("AWS_SECRET_ACCESS_KEY", format!("{}-password\n", place.name))
        .syncs(&job, 1);
}

#[test]
fn two_accounts_are_watched_at_once_and_neither_can_read_the_other() {
    let ((first, first_job), (second, second_job)) = (bucket_and_job(), bucket_and_job());
    let run = Run::new(&[&first.table(), &second.table(), &first_job.query(), &second_job.query()]);
    run.syncs(&first_job, 1);
    assert_eq!(second_job.committed(), Some(0));
    Run::new(&[&second.table_with(&first.login), &second_job.query()])
        .fails(&second_job, &["access is denied"]);
}

#[test]
fn a_profile_is_taken_from_the_table_over_the_environment_or_from_aws_profile() {
    let (place, job) = bucket_and_job();
    let profiles = format!("[profile lake]\n{}", keys(&place.name));
    let run = |keys| with_profiles(Run::new(&[&place.table_with(keys), &job.query()]), &profiles);
    run("profile = 'lake'").syncs(&job, 1);
    run("").without(DUMMY_KEYS).env("AWS_PROFILE", "lake").syncs(&job, 2);
    run("profile = 'typo'").fails(&job, &["no AWS credentials", "typo"]);
}

#[test]
fn a_role_is_assumed_once_for_many_calls_from_the_table_or_from_a_profile() {
    let (place, job) = bucket_and_job();
    let sts = proxy_to(&stack::var("MINIO_ENDPOINT"));
    // MinIO leaves the ARN in this element empty, which the AWS SDK refuses.
    sts.replace_in_answers("AssumedRoleUser", "UnknownToTheSdk");
    let (logins, calls) = (Requests::record(&sts), Requests::record(place.proxy()));
    let role = format!(
        "role_arn = '{ROLE}'\nexternal_id = 'agreed'\nsts_endpoint = 'http://{}'",
        sts.address
    );
    Run::new(&[&(place.table() + &role), &job.query()]).syncs(&job, 1);
    assert_eq!((logins.count("Action=AssumeRole"), logins.count("ExternalId=agreed")), (1, 1));

    let profiles = format!(
        "[profile role]\nrole_arn = {ROLE}\nsource_profile = user\n[profile user]\n{}",
        keys(&place.name)
    );
    with_profiles(Run::new(&[&place.table_with("profile = 'role'"), &job.query()]), &profiles)
        .env("AWS_ENDPOINT_URL_STS", format!("http://{}", sts.address))
        .syncs(&job, 2);
    assert_eq!(logins.count("Action=AssumeRole"), 2);
    assert_eq!(calls.count("x-amz-security-token:"), calls.count("GET /"));

    let wrong = place.table().replace("-password", "-HUSH") + &role;
    let log = Run::new(&[&wrong, &job.query()]).fails(&job, &["STS answered AccessDenied"]);
    assert!(!log.contains("HUSH"), "{log}");
}

#[test]
fn a_web_identity_is_exchanged_and_renewed_before_it_ends() {
    let (place, job) = bucket_and_job();
    let (first, second) = (another_reader(&place, &[]), place.name.clone());
    let sts = proxy_to(&stack::var("MINIO_ENDPOINT"));
    let issue = |user: String| {
        Requests::answer(&sts, move |_| {
            let end = in_seconds(8);
            let credentials = format!(
                "<AccessKeyId>{user}</AccessKeyId><SecretAccessKey>{user}-password</SecretAccessKey>\
                 <SessionToken></SessionToken><Expiration>{end}</Expiration>"
            );
            let name = "AssumeRoleWithWebIdentity";
            http(
                "200 OK",
                &format!(
                    "<{name}Response><{name}Result><Credentials>{credentials}</Credentials></{name}Result></{name}Response>"
                ),
            )
        })
    };
    issue(first.clone());
    let calls = Requests::record(place.proxy());
    let run = Run::new(&[&place.table_with(""), &job.query()]).without(DUMMY_KEYS);
    let token = run.write("token", "projected-token");
    let run = run
        .env("AWS_WEB_IDENTITY_TOKEN_FILE", token)
        .env("AWS_ROLE_ARN", ROLE)
        .env("AWS_ENDPOINT_URL_STS", format!("http://{}", sts.address));
    let daemon = run.start();
    job.wait_for(0);

    issue(second.clone());
    calls.wait_for(1, &format!("Credential={second}/"));
    minio(&["admin", "user", "remove", "minio", &first]);
    job.advance_to(1);
    assert_eq!(daemon.lines_with(&["store_denied"]), [""; 0]);
}

#[test]
fn a_rotated_profile_is_read_again_without_a_signal() {
    let (place, job) = bucket_and_job();
    let old = another_reader(&place, &[]);
    let run = Run::new(&[&place.table_with("profile = 'lake'"), &job.query()]);
    let run = with_profiles(run, &format!("[profile lake]\n{}", keys(&old)));
    let mut daemon = run.start();
    job.wait_for(0);
    minio(&["admin", "user", "remove", "minio", &old]);
    daemon.wait_for_log(&["the credentials were rejected", "InvalidAccessKeyId"]);

    run.write("aws-config", &format!("[profile lake]\n{}", keys(&place.name)));
    job.advance_to(1);
}

#[test]
fn each_missing_permission_and_missing_credentials_are_named() {
    let (place, job) = bucket_and_job();
    for (has, lacks) in
        [("s3:GetObject", "Allow s3:ListBucket"), ("s3:ListBucket", "Allow s3:GetObject")]
    {
        let login = place.login.replace(&place.name, &another_reader(&place, &[has]));
        Run::new(&[&place.table_with(&login), &job.query()]).fails(&job, &[lacks]);
    }
    Run::new(&[&place.table_with(""), &job.query()])
        .without(DUMMY_KEYS)
        .fails(&job, &["no AWS credentials"]);
}

#[test]
fn an_expired_token_says_so_without_showing_it() {
    let (place, job) = bucket_and_job();
    Run::new(&[&place.table(), &job.query()]).syncs(&job, 1);
    let expired = "<Error><Code>ExpiredToken</Code><Token-0>HUSH</Token-0></Error>";
    Requests::answer(place.proxy(), |_| http("400 Bad Request", expired));
    let run = Run::new(&[&(place.table() + "session_token = 'HUSH'"), &job.query()]);
    let log = run.fails(&job, &["store_denied", "the token has expired"]);
    assert!(!log.contains("HUSH") && !log.contains("-password"), "{log}");
}

#[test]
fn a_bucket_in_another_region_is_followed_unless_the_table_names_a_region() {
    let (place, job) = bucket_and_job();
    let requests = Requests::answer(place.proxy(), |request| {
        let moved = http("301 Moved Permanently\r\nx-amz-bucket-region: eu-north-1", "");
        moved.filter(|_| !request.contains("/eu-north-1/s3/"))
    });
    Run::new(&[&place.table(), &job.query()]).syncs(&job, 1);
    assert_eq!(requests.count("/us-east-1/s3/"), 1);
    Run::new(&[&(place.table() + "region = 'us-west-2'"), &job.query()])
        .fails(&job, &["is in the region eu-north-1", "Set region"]);
}

#[test]
fn a_server_that_is_not_a_store_does_not_pass_for_an_empty_one() {
    let (place, job) = bucket_and_job();
    for (status, words) in
        [("200 OK", "not a listing"), ("404 Not Found", "HTTP 404"), ("503 Busy", "overloaded")]
    {
        Requests::answer(place.proxy(), move |_| http(status, "<html><body>Welcome</body></html>"));
        Run::new(&[&place.table(), &job.query()]).fails(&job, &["store_unavailable", words]);
    }
}

#[test]
fn a_key_with_a_doubled_slash_does_not_hide_its_neighbours() {
    let (place, job) = bucket_and_job();
    let folders = ["/", "a//", &format!("{}/", job.path)]
        .map(|name| format!("<CommonPrefixes><Prefix>{name}</Prefix></CommonPrefixes>"));
    let top = format!("<ListBucketResult>{}</ListBucketResult>", folders.concat());
    let is_top = |request: &str| request.contains("list-type") && !request.contains("prefix=");
    let requests = Requests::answer(place.proxy(), move |request| {
        http("200 OK", &top).filter(|_| is_top(request))
    });
    Run::new(&[&place.table(), &job.query_at(&format!("{}/*", place.url))]).syncs(&job, 1);
    assert!(requests.all().iter().any(|request| is_top(request)));
}

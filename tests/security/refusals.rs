//! Each way to fail is told apart, by `run`, `run --once` and `check` alike.

use std::thread;
use std::time::{Duration, Instant};

use crate::check::failures;
use crate::identity_provider::IdentityProvider;
use crate::job::{Job, complaints};
use crate::properties::{self, file};

/// `run --once` and `check` exit with 1 and name the cause, and nothing is committed.
#[track_caller]
pub fn assert_one_shots_say(job: &Job, words: &[&str]) {
    let (once, check) = thread::scope(|scope| {
        let once = scope.spawn(|| job.run(&["run", "--once"]));
        let check = job.run(&["check"]);
        (once.join().unwrap().expect_code(1), check.expect_code(1))
    });
    let says_all = |text: &str| words.iter().all(|word| text.contains(word));
    let logged = complaints(&once.stderr);
    let last = logged.last().unwrap();
    assert!(says_all(last) && last.contains("kafka_login"), "{logged:#?}");
    let failed = failures(&check.stdout);
    assert!(
        matches!(&failed[..], [only] if only.starts_with("login") && says_all(only)),
        "{}",
        check.stdout
    );
    assert!(job.committed().is_empty());
}

/// The same, and `run` logs the cause once while it keeps trying, with pauses.
#[track_caller]
fn assert_told(listener: &str, properties: &str, words: &[&str]) {
    // With this, librdkafka logs every attempt, so that they can be counted.
    assert_job_is_told(&Job::new(listener, &format!("{properties}\ndebug=broker")), words);
}

#[track_caller]
fn assert_job_is_told(job: &Job, words: &[&str]) {
    let started = Instant::now();
    job.while_running(|daemon| {
        assert_one_shots_say(job, words);
        daemon.wait_for_log(&[&["ERROR", "kafka_login"], words].concat());
        let attempt = ["/bootstrap: ", "-> CONNECT "];
        let so_far = daemon.lines_with(&attempt).len();
        daemon.wait_for_nth_log(so_far + 3, &attempt);
        daemon.wait_for_nth_log(2, &["DEBUG", "still failing", "kafka_login"]);
        assert_eq!(daemon.lines_with(&["ERROR"]).len(), 1);
        // The clients for commits and for log ends each try twice a second. A slow machine tries less.
        assert!(daemon.lines_with(&attempt).len() as u64 <= 6 * (started.elapsed().as_secs() + 1));
    });
}

#[test]
fn a_wrong_plain_password() {
    let login = properties::password("PLAIN", "plain", "secret-of-nobody");
    assert_told(
        "PLAIN",
        &login,
        &["the PLAIN login to localhost", "Check the user name and password"],
    );
}

#[test]
fn a_wrong_scram_password() {
    let login = properties::password("SCRAM-SHA-512", "scram", "secret-of-nobody");
    assert_told("SCRAM", &login, &["the SCRAM-SHA-512 login", "Check the user name and password"]);
}

#[test]
fn a_mechanism_that_the_listener_lacks() {
    assert_told("SCRAM", &properties::plain("plain"), &["does not offer PLAIN, only SCRAM-SHA-"]);
}

#[test]
fn an_untrusted_certificate() {
    let trust = format!("security.protocol=SSL\nssl.ca.location={}", file("other-authority.crt"));
    assert_told("TLS", &trust, &["is not trusted", "CN=authority"]);
}

#[test]
fn a_private_authority_without_a_trust_store() {
    assert_told("TLS", "security.protocol=SSL", &["is not trusted", "ssl.truststore.location"]);
}

#[test]
fn an_expired_certificate() {
    assert_told("EXPIRED", &properties::tls(), &["CN=broker", "expired on Feb  1 00:00:00 2020"]);
}

#[test]
fn a_certificate_for_another_name() {
    let mut job = Job::new("TLS", &(properties::tls() + "debug=broker"));
    job.bootstrap = job.bootstrap.replace("localhost", "127.0.0.1");
    assert_job_is_told(&job, &["is for another host name: localhost"]);
}

#[test]
fn no_client_certificate() {
    assert_told("MUTUAL", &properties::tls(), &["requires a client certificate"]);
}

#[test]
fn an_expired_client_certificate() {
    let login = properties::mutual_pem(&file("expired-client.pem"));
    assert_told(
        "MUTUAL",
        &login,
        &["refused the client certificate CN=client,O=tests, which expired"],
    );
}

#[test]
fn a_client_certificate_from_another_authority() {
    let login = properties::mutual_pem(&file("foreign-client.pem"));
    assert_told("MUTUAL", &login, &["refused the client certificate", "that the broker trusts"]);
}

#[test]
fn plaintext_to_a_tls_port() {
    assert_told("TLS", "", &["speaks TLS, but security.protocol asks for plaintext"]);
}

#[test]
fn tls_to_a_plaintext_port() {
    assert_told(
        "KAFKA",
        &properties::tls(),
        &["speaks plaintext, but security.protocol asks for TLS"],
    );
}

#[test]
fn no_login_on_a_sasl_port() {
    assert_told("SCRAM", &properties::tls(), &["expects SASL"]);
}

#[test]
fn a_login_on_a_port_without_sasl() {
    assert_told("TLS", &properties::plain("plain"), &["does not use SASL on this port"]);
}

#[test]
fn a_token_for_another_audience() {
    let provider = IdentityProvider::issuing("elsewhere", Duration::from_secs(3600));
    assert_told("OAUTH", &provider.properties(), &["the OAUTHBEARER login", "invalid_token"]);
}

#[test]
fn a_wrong_client_secret() {
    let login = properties::oauth(&IdentityProvider::start().url, "secret-of-nobody");
    assert_one_shots_say(
        &Job::new("OAUTH", &login),
        &["/token answered 401 Unauthorized (invalid_client)"],
    );
}

#[test]
fn an_untrusted_token_endpoint() {
    let trusted = format!("location=\"{}\"", file("trust.jks"));
    let other = format!("location=\"{}\"", file("other-authority.crt"));
    let login = IdentityProvider::start().properties().replace(&trusted, &other);
    assert_one_shots_say(&Job::new("OAUTH", &login), &["cannot be reached", "https.ca.location"]);
}

#[test]
fn a_token_endpoint_that_never_answers() {
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/token?key=secret-of-url", silent.local_addr().unwrap());
    let job = Job::new("OAUTH", &properties::oauth(&url, "secret-of-oauth"));
    assert_one_shots_say(&job, &["the token endpoint", "did not answer"]);
}

#[test]
fn a_wrong_aws_key() {
    let mut job = Job::new("IAM", &properties::msk_iam(""));
    job.environment.push(("AWS_SECRET_ACCESS_KEY", "secret-of-nobody".into()));
    assert_one_shots_say(&job, &["the MSK IAM login", "kafka-cluster:Connect"]);
}

#[test]
fn a_principal_that_is_not_in_the_keytab_and_holds_shell_syntax() {
    let job = Job::new("KERBEROS", "");
    let trace = job.path("trace");
    job.set_properties(&properties::keytab(
        &file("kerberos.keytab"),
        &format!("-x;$(touch {trace})"),
    ));
    assert_one_shots_say(&job, &["cannot get a Kerberos ticket: kinit: "]);
    assert!(!std::fs::exists(trace).unwrap());
}

#[test]
fn no_kerberos_ticket() {
    assert_told(
        "KERBEROS",
        &properties::kerberos("useTicketCache=true"),
        &["no valid Kerberos ticket"],
    );
}

#[test]
fn a_wrong_kerberos_service_name() {
    let login = properties::keytab(&file("kerberos.keytab"), "kerberos")
        + "sasl.kerberos.service.name=other";
    assert_told(
        "KERBEROS",
        &login,
        &["not found in Kerberos database", "sasl.kerberos.service.name"],
    );
}

#[test]
fn someone_elses_ticket_is_left_in_its_cache() {
    let job = Job::new("KERBEROS", &properties::keytab(&file("kerberos.keytab"), "kerberos"));
    assert!(
        job.kerberos("kinit", &["-kt", &file("broker.keytab"), "kafka/localhost"]).status.success()
    );
    let said = job.run(&["run", "--once"]).expect_code(78).stderr;
    assert!(said.contains("holds a ticket of kafka/localhost@") && said.contains("KRB5CCNAME"));
    let listing = String::from_utf8(job.kerberos("klist", &[]).stdout).unwrap();
    assert!(listing.contains("Default principal: kafka/localhost@"), "{listing}");
}

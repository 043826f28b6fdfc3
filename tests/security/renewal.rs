//! A running daemon outlives its token, ticket, password and certificate. The broker ends each
//! session after a few seconds, so a connection cannot go on with the old one.

use std::fs;
use std::time::{Duration, SystemTime};

use crate::identity_provider::IdentityProvider;
use crate::job::Job;
use crate::properties::{self, file};
use crate::support::stack;
use crate::support::wait::eventually;

const TOKEN_LIFETIME: Duration = Duration::from_secs(10);

#[test]
fn a_token_expires_and_is_renewed() {
    let provider = IdentityProvider::issuing("kafka", TOKEN_LIFETIME);
    let job = Job::new("OAUTH", &provider.properties());
    job.while_running(|daemon| {
        job.group.wait_for(&job.offsets_of(0));
        eventually("the first token to expire", || {
            (SystemTime::now() > provider.first_expiry()).then_some(())
        });
        job.group.wait_for(&job.finish(1));
        assert!(daemon.lines_with(&["login renewed"]).len() >= 2);
    });
}

#[test]
fn an_outage_of_the_token_endpoint_is_named_and_outlived() {
    let provider = IdentityProvider::issuing("kafka", TOKEN_LIFETIME);
    let job = Job::new("OAUTH", &provider.properties());
    job.while_running(|daemon| {
        job.group.wait_for(&job.offsets_of(0));
        provider.set_down(true);
        let outage = "/token answered 503";
        eventually("the token to run out", || {
            // Only a daemon with something to commit notices.
            job.finish_another();
            daemon.lines_with(&["ERROR", outage]).pop()
        });
        provider.set_down(false);
        job.group.wait_for(&job.finish_another());
        assert_eq!(daemon.lines_with(&["ERROR", outage]).len(), 1);
    });
}

#[test]
fn a_ticket_expires_and_is_renewed() {
    let login = properties::keytab(&file("brief.keytab"), "kerberos/brief");
    let job = Job::new("KERBEROS", &(login + "sasl.kerberos.min.time.before.relogin=3000"));
    job.while_running(|_| {
        job.group.wait_for(&job.offsets_of(0));
        let first = job.path("first-ticket");
        fs::copy(job.path("tickets"), &first).unwrap();
        eventually("the first ticket to expire", || {
            (!job.kerberos("klist", &["-s", &first]).status.success()).then_some(())
        });
        let logins = || stack::log("kdc").matches("kerberos/brief@EXAMPLE.TEST for kafka/").count();
        let before = logins();
        eventually("a login with a later ticket", || {
            job.finish_another();
            (logins() > before).then_some(())
        });
        job.group.wait_for(&job.finish_another());
    });
}

#[test]
fn a_rotated_password_is_picked_up_on_sighup() {
    let job = Job::new("SCRAM", "");
    let set_on_broker = |password: &str| {
        let credential = format!("SCRAM-SHA-512=[password={password}]");
        job.kafka.tool("configs", &["--alter", "--user", "rotated", "--add-config", &credential]);
    };
    let set_in_file =
        |password| job.set_properties(&properties::password("SCRAM-SHA-512", "rotated", password));
    set_on_broker("secret-of-monday");
    set_in_file("secret-of-monday");
    job.while_running(|daemon| {
        job.group.wait_for(&job.offsets_of(0));
        set_on_broker("secret-of-tuesday");
        eventually("the old password to be refused", || {
            job.finish_another();
            daemon.lines_with(&["ERROR", "Check the user name and password"]).pop()
        });
        set_in_file("secret-of-tuesday");
        daemon.signal("HUP");
        job.group.wait_for(&job.finish_another());
    });
}

#[test]
fn a_certificate_rotated_in_place_is_picked_up_on_sighup_unless_it_is_cut_short() {
    let job = Job::new("MUTUAL", "");
    let store = job.path("client.pem");
    job.set_properties(&properties::mutual_pem(&store));
    fs::copy(file("expired-client.pem"), &store).unwrap();
    job.while_running(|daemon| {
        daemon.wait_for_log(&["ERROR", "which expired"]);
        let renewed = properties::content("client.pem");
        fs::write(&store, &renewed).unwrap();
        daemon.signal("HUP");
        job.group.wait_for(&job.offsets_of(0));

        fs::write(&store, &renewed[..renewed.len() / 2]).unwrap();
        daemon.signal("HUP");
        daemon.wait_for_log(&["configuration not reloaded", "cut short"]);
        job.group.wait_for(&job.finish(1));
    });
}

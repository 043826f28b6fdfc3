//! A running daemon outlives its token, ticket, password and certificate. The broker ends each
//! session after a few seconds, so a connection cannot go on with the old one.

use std::fs;
use std::sync::mpsc;
use std::time::{Duration, SystemTime};

use crate::http;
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
        // The broker's refusals of the old token must not take the outage's place as the cause.
        daemon.wait_for_nth_log(3, &["still failing"]);
        assert_eq!(daemon.lines_with(&["still failing", "invalid_token"]), [""; 0]);
        provider.set_down(false);
        job.group.wait_for(&job.finish_another());
        assert_eq!(daemon.lines_with(&["ERROR", outage]).len(), 1);
    });
}

/// The session's name is part of the principal, which MSK does not let a connection change.
#[test]
fn msk_iam_keeps_one_session_name_through_its_renewals() {
    const ROLE: &str = "arn:aws:iam::123456789012:role/sync";
    for (is_from_profile, own_name) in [(false, None), (true, None), (true, Some("chosen"))] {
        let (asked, names) = mpsc::channel();
        let sts = http::serve("http", move |request| {
            let _ = asked.send(request.field("RoleSessionName"));
            let action = request.field("Action");
            let end = humantime::format_rfc3339_seconds(SystemTime::now() + Duration::from_secs(4));
            let answer = format!(
                "<{action}Response><{action}Result><Credentials><AccessKeyId>iam</AccessKeyId>\
                 <SecretAccessKey>secret-of-iam</SecretAccessKey><SessionToken>secret-of-session</SessionToken>\
                 <Expiration>{end}</Expiration></Credentials></{action}Result></{action}Response>"
            );
            (200, answer)
        });
        let mut job = Job::new("IAM", &properties::msk_iam(""));
        job.environment.extend([("AWS_ACCESS_KEY_ID", String::new()), ("AWS_ENDPOINT_URL", sts)]);
        let path = job.path("identity");
        if is_from_profile {
            let name =
                own_name.map(|name| format!("role_session_name={name}\n")).unwrap_or_default();
            let user =
                "[profile user]\naws_access_key_id=user\naws_secret_access_key=secret-of-user";
            fs::write(
                &path,
                format!("[default]\nrole_arn={ROLE}\nsource_profile=user\n{name}{user}"),
            )
            .unwrap();
            job.environment.push(("AWS_CONFIG_FILE", path));
        } else {
            fs::write(&path, "secret-of-pod").unwrap();
            job.environment
                .extend([("AWS_WEB_IDENTITY_TOKEN_FILE", path), ("AWS_ROLE_ARN", ROLE.into())]);
        }
        job.while_running(|daemon| {
            daemon.wait_for_nth_log(2, &["login renewed"]);
            job.group.wait_for(&job.finish(1));
        });
        let names: Vec<_> = names.try_iter().collect();
        let expected = own_name.unwrap_or("spark-offset-sync");
        assert!(names.len() >= 2 && names.iter().all(|name| name == expected), "{names:?}");
    }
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

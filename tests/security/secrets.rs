//! The search for secrets that every run's output goes through.

use std::sync::Mutex;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD_NO_PAD, URL_SAFE_NO_PAD};

use crate::identity_provider::IdentityProvider;
use crate::job::Job;
use crate::properties;

/// Every password, of users and of stores, starts like this. A signed AWS request holds the other.
const MARKERS: [&str; 2] = ["secret-of-", "X-Amz-Signature"];
const PRIVATE_KEYS: [&str; 5] =
    ["client", "client-encrypted", "expired-client", "foreign-client", "stranger"];

static TOKENS: Mutex<Vec<String>> = Mutex::new(Vec::new());

pub fn register(token: &str) {
    TOKENS.lock().unwrap().push(token.to_owned());
}

#[track_caller]
pub fn assert_absent(output: &str) {
    if let Some(line) = leak(output) {
        panic!("a secret is in this line of the output: {line}");
    }
}

fn leak(output: &str) -> Option<&str> {
    let mut secrets = TOKENS.lock().unwrap().clone();
    secrets.extend(MARKERS.map(String::from));
    for name in PRIVATE_KEYS {
        // The second line of base64 holds an EC key's private part.
        secrets.extend(
            properties::content(&format!("{name}.key"))
                .lines()
                .nth(2)
                .map(|line| line[..24].into()),
        );
    }
    let forms: Vec<String> = secrets.iter().flat_map(|secret| forms(secret)).collect();
    output.lines().find(|line| forms.iter().any(|form| line.contains(form)))
}

/// As typed, as a list of bytes, and in base64 wherever in a longer text it starts.
fn forms(secret: &str) -> Vec<String> {
    let bytes = secret.as_bytes();
    let mut forms = vec![secret.to_owned(), format!("{bytes:?}").replace(['[', ']'], "")];
    for skipped in 0..3 {
        let whole_groups = &bytes[skipped..][..(bytes.len() - skipped) / 3 * 3];
        forms.extend([STANDARD_NO_PAD.encode(whole_groups), URL_SAFE_NO_PAD.encode(whole_groups)]);
    }
    forms
}

#[test]
fn the_search_finds_a_secret_in_each_form() {
    let mut leaks = vec![
        "a secret-of-x".into(),
        format!("{:?}", b"secret-of-x"),
        properties::content("client.key"),
    ];
    leaks.extend(
        ["a:", "ab:", "abc:"].map(|user| STANDARD_NO_PAD.encode(format!("{user}secret-of-x"))),
    );
    for output in leaks {
        assert!(leak(&output).is_some(), "{output}");
    }
    assert_eq!(leak("the secret of it"), None);
}

#[test]
fn no_secret_shows_even_with_all_of_librdkafkas_debugging_on() {
    let provider = IdentityProvider::start();
    for (listener, login, code) in [
        ("MUTUAL", properties::mutual_store("client.p12"), 0),
        ("PLAIN", properties::plain("plain"), 0),
        ("PLAIN", properties::password("PLAIN", "plain", "secret-of-nobody"), 1),
        ("SCRAM", properties::scram("SCRAM-SHA-512"), 0),
        ("OAUTH", provider.properties(), 0),
        ("IAM", properties::msk_iam(""), 0),
    ] {
        let job = Job::new(listener, &format!("{login}debug=all"));
        for arguments in [&["run", "--once"][..], &["check", "--log-format", "json"]] {
            let outcome = job.run(arguments).expect_code(code);
            assert!(
                outcome.stderr.contains("librdkafka: Client configuration"),
                "{}",
                outcome.stderr
            );
        }
    }
}

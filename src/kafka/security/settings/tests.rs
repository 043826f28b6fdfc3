use proptest::prelude::*;

use super::super::testing::{resolve, seeded};
use super::*;

const SCRAM: &str = "security.protocol=SASL_SSL\nsasl.mechanism=SCRAM-SHA-512\n\
    sasl.jaas.config=shaded.org.apache.kafka.common.security.scram.ScramLoginModule required \\\n\
    username=\"alice\" password=\"hunter2\";\n";
const OIDC: &str = "security.protocol=SASL_SSL\nsasl.mechanism=OAUTHBEARER\n\
    sasl.oauthbearer.token.endpoint.url=https://id.example/token?key=hunter2\n\
    sasl.jaas.config=OAuthBearerLoginModule required clientId=a clientSecret=hunter2;\n";

/// What librdkafka is given for a key.
fn native(file: &str, table: &[(&str, &str)], key: &str) -> Option<String> {
    resolve(file, table).unwrap().native(&[("client.id", "default")]).get(key).map(Into::into)
}

#[test]
fn the_flag_beats_the_table_which_beats_the_file_which_beats_the_defaults() {
    let file = "bootstrap.servers=file:1\nclient.id=file";
    let table = [("metadata.broker.list", "table:1"), ("kafka.client.id", "table")];
    assert_eq!(native(file, &table, "bootstrap.servers").unwrap(), "broker:9092");
    assert_eq!(native(file, &table, "client.id").unwrap(), "table");
    assert_eq!(native(file, &[], "client.id").unwrap(), "file");
    assert_eq!(native("", &[], "client.id").unwrap(), "default");

    let table = [("bootstrap.servers".into(), Secret::new("table:1"))].into();
    assert_eq!(ClientSettings::resolve(None, None, &table).unwrap().bootstrap_server(), "table:1");
}

#[test]
fn a_password_in_the_table_beats_one_in_the_file_in_either_form() {
    assert_eq!(native(SCRAM, &[], "sasl.password").unwrap(), "hunter2");
    assert_eq!(native(SCRAM, &[("sasl.password", "new ")], "sasl.password").unwrap(), "new ");
    let file =
        "security.protocol=sasl_ssl\nsasl.mechanisms=plain\nsasl.username=a\nsasl.password=old";
    let jaas = ("sasl.jaas.config", "PlainLoginModule required username=b password=new;");
    assert_eq!(native(file, &[jaas], "sasl.password").unwrap(), "new");
}

#[test]
fn no_property_turns_on_auto_commit_or_topic_creation() {
    let file =
        "enable.auto.commit=true\nauto.commit.enable=true\nkafka.allow.auto.create.topics=true";
    let settings = resolve(file, &[]).unwrap();
    let config = settings.native(&[("enable.auto.commit", "true")]);
    assert_eq!(config.get("enable.auto.commit"), Some("false"));
    assert_eq!(config.get("allow.auto.create.topics"), Some("false"));
    assert_eq!(config.get("auto.commit.enable"), None);
    assert_eq!(settings.notes().iter().filter(|note| note.ends_with("always off")).count(), 3);
}

#[test]
fn either_reconnect_delay_can_be_set_alone() {
    let delays = |file| {
        ["reconnect.backoff.ms", "reconnect.backoff.max.ms"]
            .map(|key| native(file, &[], key).unwrap())
    };
    assert_eq!(delays(""), ["1000", "10000"]);
    assert_eq!(delays("reconnect.backoff.ms=60000"), ["60000", "60000"]);
    assert_eq!(delays("reconnect.backoff.max.ms=10"), ["10", "10"]);
}

#[test]
fn harmless_java_keys_are_ignored_with_a_note_each() {
    let harmless = [
        "key.deserializer=org.apache.kafka.common.serialization.StringDeserializer",
        "partition.assignment.strategy=org.apache.kafka.clients.consumer.RangeAssignor",
        "auto.offset.reset=none",
        "group.id=a-real-group",
        "isolation.level=read_committed",
        "socket.connection.setup.timeout.max.ms=1",
        "ssl.enabled.protocols=TLSv1.2,TLSv1.1",
        "ssl.protocol=TLS",
        "sasl.login.refresh.window.factor=0.7",
        "sasl.kerberos.service.name=kafka",
    ];
    let settings = resolve(&format!("{SCRAM}{}", harmless.join("\n")), &[]).unwrap();
    assert_eq!(settings.notes().len(), harmless.len(), "{:#?}", settings.notes());
    for (key, _) in harmless.iter().filter_map(|line| line.split_once('=')) {
        assert!(settings.notes().iter().any(|note| note.contains(&format!("{key} is ignored"))));
        assert_eq!(settings.native(&[]).get(key), None);
    }
}

#[test]
fn what_cannot_be_honoured_is_an_error_that_quotes_no_secret() {
    for (base, line, expected) in [
        ("", "security.protocol=\"SSL\"", "Remove the quotes"),
        (SCRAM, "security.protocol=", "is not a protocol"),
        (SCRAM, "security.protocol=hunter2", "is not a protocol"),
        ("", "securty.protocol=SSL", "Did you mean security.protocol"),
        ("", "SECURITY_PROTOCOL=SSL", "Did you mean security.protocol"),
        ("", "spark.kafka.security.protocol=SSL", "Did you mean security.protocol"),
        (SCRAM, "ssl.trustore.location=/a", "Did you mean ssl.truststore.location"),
        (SCRAM, "sasl.mechanism=hunter2", "is not a mechanism"),
        (SCRAM, "sasl.mechanism=OAUTHBEARER", "names ScramLoginModule, but the mechanism is"),
        (SCRAM, "sasl.jaas.config=com.corp.VaultLoginModule required;", "cannot run here"),
        (SCRAM, "sasl.jaas.config=ScramLoginModule required username=a;", "needs a password"),
        (
            SCRAM,
            "sasl.jaas.config=ScramLoginModule required password=\"a\"hunter2\";",
            "not closed",
        ),
        (SCRAM, "sasl.jaas.config=ScramLoginModule required tokenauth=true;", "delegation token"),
        (SCRAM, "sasl.password=hunter2\\u0000a", "NUL"),
        (SCRAM, "sasl.client.callback.handler.class=com.corp.Handler", "cannot run here"),
        (SCRAM, "ssl.engine.factory.class=com.corp.Fips", "cannot run here"),
        (SCRAM, "security.providers=com.corp.Fips", "cannot be honoured"),
        (SCRAM, "ssl.enabled.protocols=TLSv1.3", "rules out TLS 1.2"),
        (SCRAM, "ssl.cipher.suites=TLS_AES_256_GCM_SHA384", "allows no suite of TLS 1.2"),
        (SCRAM, "ssl.cipher.suites=hunter2", "names no suite"),
        (SCRAM, "ssl.keystore.type=PKCS11", "is not PEM, PKCS#12 or JKS"),
        (SCRAM, "ssl.key.location=-----BEGIN hunter2", "names the file, which cannot be read"),
        (SCRAM, "ssl.endpoint.identification.algorithm=ldaps", "is not known"),
        (SCRAM, "socket.timeout.ms=hunter2", "does not accept"),
        (SCRAM, "config.providers=file\nsasl.password=${file:/a:b}", "which has no class"),
        (OIDC, "sasl.oauthbearer.grant.type=urn:jwt-bearer", "not supported"),
        (OIDC, "enable.sasl.oauthbearer.unsecure.jwt=true", "not supported"),
        (OIDC, "sasl.oauthbearer.unknown=/a", "cannot be honoured"),
        (OIDC, "sasl.oauthbearer.token.endpoint.url=ftp://a:hunter2@b", "is not an https"),
        (OIDC, "sasl.oauthbearer.extensions=auth=hunter2", "not a valid SASL extension"),
    ] {
        let message = resolve(&format!("{base}{line}"), &[]).expect_err(line).to_string();
        assert!(message.contains(expected) && !message.contains("hunter2"), "{line}: {message}");
    }
}

#[test]
fn credentials_without_a_protocol_to_use_them_are_noted() {
    let settings = resolve("sasl.mechanism=PLAIN\nssl.ca.location=/a", &[]).unwrap();
    let noted = |note: &&String| note.ends_with("is ignored, since security.protocol is PLAINTEXT");
    assert_eq!(settings.notes().iter().filter(noted).count(), 2);
}

#[test]
fn what_kafka_would_misread_in_silence_is_read_the_same_but_noted() {
    for (line, read, note) in
        [("sasl.password='a'", "'a'", "keeps the quotes"), ("sasl.password=é", "Ã©", "ISO-8859-1")]
    {
        let settings = resolve(&format!("{SCRAM}{line}"), &[]).unwrap();
        assert_eq!(settings.native(&[]).get("sasl.password"), Some(read));
        assert!(settings.notes()[0].contains(note), "{:?}", settings.notes());
    }
    assert!(resolve("# a=b", &[]).unwrap().notes()[0].ends_with("holds no properties"));
}

#[test]
fn the_rest_of_a_broken_line_is_noted_by_its_number_alone() {
    let settings = resolve("client.id=a\nhunter2\nhunter.two\nMIIhunter2==", &[]).unwrap();
    assert_eq!(settings.notes().len(), 3);
    assert!(
        settings.notes().iter().all(|note| note.contains("the key") && !note.contains("hunter"))
    );
}

#[test]
fn both_of_the_forms_that_aws_documents_select_msk_iam() {
    for form in [
        "sasl.mechanism=AWS_MSK_IAM\n\
         sasl.jaas.config=software.amazon.msk.auth.iam.IAMLoginModule required awsProfileName=\"p\";\n\
         sasl.client.callback.handler.class=software.amazon.msk.auth.iam.IAMClientCallbackHandler",
        "sasl.mechanism=OAUTHBEARER\n\
         sasl.jaas.config=org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required;\n\
         sasl.login.callback.handler.class=software.amazon.msk.auth.iam.IAMOAuthBearerLoginCallbackHandler",
    ] {
        let settings = resolve(&format!("security.protocol=SASL_SSL\n{form}"), &[]).unwrap();
        assert_eq!(settings.security(), "SASL_SSL with MSK IAM");
        assert_eq!(settings.native(&[]).get("sasl.mechanism"), Some("OAUTHBEARER"));
    }
}

#[test]
fn kerberos_needs_its_feature_and_never_lets_librdkafka_run_a_shell() {
    let file = "security.protocol=SASL_PLAINTEXT\nsasl.kerberos.principal=$(id)";
    if cfg!(feature = "kerberos") {
        assert_eq!(native(file, &[], "sasl.kerberos.min.time.before.relogin").unwrap(), "0");
        let problem = resolve(file, &[("sasl.kerberos.kinit.cmd", "kinit %{x}")]).unwrap_err();
        assert!(problem.what.ends_with("no shell is run"));
    } else {
        assert!(resolve(file, &[]).unwrap_err().next.contains("--features kerberos"));
    }
}

#[test]
fn debug_output_holds_no_secret() {
    for file in [SCRAM, OIDC] {
        assert!(!format!("{:?}", resolve(file, &[]).unwrap()).contains("hunter2"));
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_damaged_file_never_shows_its_secret_or_loses_tls_in_silence(
        base in prop::sample::select(&[SCRAM, OIDC][..]),
        at in any::<prop::sample::Index>(),
        removed in 0..3usize,
        inserted in "[\\\\\n \"';=:a]{0,2}",
    ) {
        let at = at.index(base.len() - removed);
        let file = format!("{}{inserted}{}", &base[..at], &base[at + removed..]);
        let shown = match resolve(&file, &[]) {
            Ok(settings) => {
                prop_assert!(settings.tls.is_some() || !settings.notes.is_empty());
                settings.notes.join("\n")
            }
            Err(problem) => problem.to_string(),
        };
        prop_assert!(!shown.contains("unter"), "{}", shown);
    }
}

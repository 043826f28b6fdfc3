//! The files that vendors publish, and those that users give by mistake.

use openssl::pkey::PKey;
use openssl::rsa::Rsa;

use super::super::testing::resolve;

const OAUTH: &str = "security.protocol=SASL_SSL\nsasl.mechanism=OAUTHBEARER\n";
const PLAIN: &str = "security.protocol=SASL_SSL\nsasl.mechanism=PLAIN\nsasl.username=a\n";
const PROVIDERS: &str = "config.providers=e, f,d\n\
    config.providers.e.class=org.apache.kafka.common.config.provider.EnvVarConfigProvider\n\
    config.providers.f.class=org.apache.kafka.common.config.provider.FileConfigProvider\n\
    config.providers.d.class=org.apache.kafka.common.config.provider.DirectoryConfigProvider\n";

#[track_caller]
fn assert_refused(file: &str, expected: &str) {
    let message = resolve(file, &[]).expect_err(file).to_string();
    assert!(message.contains(expected) && !message.contains("hunter2"), "{file}: {message}");
}

#[test]
fn a_class_is_known_by_its_package_however_it_is_shaded() {
    let handler = |class: &str| format!("{OAUTH}sasl.login.callback.handler.class={class}");
    for package in ["software.amazon", "shadedmskiam.software.amazon", "com.corp.relocated"] {
        let file = handler(&format!("{package}.msk.auth.iam.IAMOAuthBearerLoginCallbackHandler"));
        assert_eq!(resolve(&file, &[]).unwrap().security(), "SASL_SSL with MSK IAM");
    }
    for class in [
        "com.ibm.cloud.eventstreams.oauth.client.IAMOAuthBearerLoginCallbackHandler",
        "com.corp.OAuthBearerLoginCallbackHandler",
        "com.corp.GcpLoginCallbackHandler",
    ] {
        assert_refused(&handler(class), "another vendor's Java code");
    }
    for line in [
        "sasl.jaas.config=com.corp.PlainLoginModule required;",
        "sasl.login.class=com.corp.DefaultLogin",
        "ssl.engine.factory.class=com.corp.DefaultSslEngineFactory",
        "config.providers=v\nconfig.providers.v.class=com.corp.FileConfigProvider\nsasl.password=${v:a:b}",
    ] {
        assert_refused(&format!("{PLAIN}{line}"), "cannot run here");
    }
}

#[test]
fn a_file_of_another_kind_does_not_pass_for_plaintext() {
    for (file, kind) in [
        ("KafkaClient {\n a.PlainLoginModule required\n password=\"hunter2\";\n};", "a JAAS file"),
        (
            "// Ours\nKafkaClient\n{\n a.OAuthBearerLoginModule required\n oauth.client.secret=hunter2;\n};",
            "a JAAS file",
        ),
        ("KafkaClient { a.PlainLoginModule required password=\"hunter2\"; };", "a JAAS file"),
        ("{\n \"security.protocol\": \"SSL\",\n \"sasl.password\": \"hunter2\"\n}", "a JSON file"),
        ("<?xml version=\"1.0\"?>\n<configuration/>", "an XML file"),
        (
            "Bag Attributes\n-----BEGIN PRIVATE KEY-----\nhunter2\n-----END PRIVATE KEY-----",
            "a PEM file",
        ),
        ("security:\n  protocol: SASL_SSL\n  password: hunter2", "no line of this file"),
    ] {
        assert_refused(file, kind);
    }
    let with_a_section = "[default]\nsecurity.protocol=SSL";
    assert_eq!(resolve(with_a_section, &[]).unwrap().security(), "SSL");
}

#[test]
fn a_brokers_keys_and_javas_own_values_are_ignored_with_a_note_each() {
    let lines = [
        "security.inter.broker.protocol=SSL",
        "ssl.client.auth=required",
        "sasl.enabled.mechanisms=PLAIN",
        "sasl.server.callback.handler.class=com.corp.Checker",
        "plugin.path=/opt/connectors",
        "client.dns.lookup=default",
        "socket.send.buffer.bytes=-1",
        "retry.backoff.ms=0",
    ];
    let settings = resolve(&format!("{PLAIN}sasl.password=b\n{}", lines.join("\n")), &[]).unwrap();
    for (key, _) in lines.iter().filter_map(|line| line.split_once('=')) {
        assert!(settings.notes().iter().any(|note| note.contains(&format!("{key} is ignored"))));
        assert_eq!(settings.native(&[]).get(key), None);
    }
}

const MSK: &str = "security.protocol=SASL_SSL\nsasl.mechanism=AWS_MSK_IAM\n";

fn msk(options: &str) -> String {
    format!("{MSK}sasl.jaas.config=IAMLoginModule required {options};\n")
}

#[test]
fn msks_options_are_honoured_or_noted_as_amazons_library_treats_them() {
    let role = "awsRoleArn=\"arn:aws:iam::1:role/a\"";
    let pair = "awsRoleAccessKeyId=a awsRoleSecretAccessKey=hunter2";
    for (options, ignored) in [
        ("awsProfileName=a awsAddDefaultProviders=false".into(), 0),
        ("awsAddDefaultProviders=true".into(), 0),
        ("awsProfileName=a awsAddDefaultProviders=true".into(), 1),
        ("awsShouldUseFips=false awsRoleSessionName=a awsRoleExternalId=hunter2".into(), 3),
        (format!("{pair} awsRoleSessionToken=hunter2"), 3),
        (format!("{role} {pair} awsRoleSessionToken=hunter2 awsShouldUseFips=false"), 0),
        (format!("{role} awsRoleAccessKeyId=a"), 1),
        (format!("{role} awsRoleSecretAccessKey=hunter2"), 1),
    ] {
        let settings = resolve(&msk(&options), &[]).unwrap();
        assert_eq!(settings.notes().len(), ignored, "{options}: {:?}", settings.notes());
        assert!(!format!("{settings:?}").contains("hunter2"));
    }
    let fips = resolve(&msk(&format!("{role} awsShouldUseFips=true")), &[]).unwrap();
    assert!(format!("{fips:?}").contains("uses_fips: true"));
    assert_refused(&msk("awsMskRegionProvider=com.corp.Regions"), "cannot be honoured");
}

#[test]
fn a_value_that_asks_for_nothing_new_is_refused_by_no_login() {
    let handler = |class: &str| format!("{OAUTH}sasl.login.callback.handler.class={class}\n");
    let endpoint = format!("{OAUTH}sasl.oauthbearer.token.endpoint.url=");
    let mut logins = vec![
        format!("{PLAIN}sasl.password=b\n"),
        format!("{endpoint}file:/token\n"),
        format!(
            "{endpoint}https://id.example\nsasl.jaas.config=OAuthBearerLoginModule required \
             clientId=a clientSecret=b debug=false ssl.endpoint.identification.algorithm=https;\n"
        ),
        handler("JaasClientOauthLoginCallbackHandler")
            + "sasl.jaas.config=OAuthBearerLoginModule required oauth.access.token=a;\n",
        msk(""),
    ];
    logins.extend(cfg!(feature = "kerberos").then(|| {
        "security.protocol=SASL_SSL\nsasl.jaas.config=Krb5LoginModule required useKeyTab=false \
         useFirstPass=false tryFirstPass=false storePass=false clearPass=false;\n"
            .into()
    }));
    for defaults in [
        include_str!("../../../../tests/security/defaults/java.properties"),
        include_str!("../../../../tests/security/defaults/librdkafka.properties"),
    ] {
        for login in &logins {
            resolve(&format!("{defaults}{login}"), &[]).expect(login);
        }
    }
    for line in ["sasl.oauthbearer.sub.claim.name=email", "sasl.oauthbearer.header.urlencode=true"]
    {
        assert_refused(&(msk("") + line), "cannot be honoured");
    }
}

#[test]
fn an_endpoint_without_a_scheme_is_http_only_on_loopback() {
    let file = |endpoint: &str| {
        format!(
            "{OAUTH}sasl.oauthbearer.token.endpoint.url={endpoint}\n\
             sasl.oauthbearer.client.id=a\nsasl.oauthbearer.client.secret=hunter2"
        )
    };
    for endpoint in ["localhost:14293", "127.0.0.1:14293/token", "[::1]:14293"] {
        let shown = format!("{:?}", resolve(&file(endpoint), &[]).unwrap());
        assert!(shown.contains(&format!("http://{endpoint}")), "{shown}");
    }
    for endpoint in ["id.example:80", "localhost.example", "localhost:1@id.example", "192.0.2.1"] {
        assert_refused(&file(endpoint), "is not an https, http or file URL");
    }
}

#[test]
fn a_missing_mechanism_is_named_as_the_cause() {
    let said = match resolve("security.protocol=SASL_SSL", &[]) {
        Ok(settings) => settings.notes().concat(),
        Err(problem) => problem.what,
    };
    assert!(said.contains("sasl.mechanism is not set, so Kafka's default of GSSAPI"), "{said}");
    let file = "security.protocol=SASL_SSL\nsasl.jaas.config=ScramLoginModule required;";
    assert_refused(file, "names ScramLoginModule, but sasl.mechanism is not set");
}

#[test]
fn providers_fill_in_values_within_what_they_allow() {
    let folder = tempfile::tempdir().unwrap();
    let at = folder.path().display();
    std::fs::write(folder.path().join("all"), "a=old\na = hunter2é🔑\n").unwrap();
    std::fs::write(folder.path().join("one"), "${e:HOME}hunter2\n").unwrap();
    let file = |password: &str| {
        format!("{PLAIN}{PROVIDERS}group.id=${{e:UNSET}}\nsasl.password={password}")
    };
    for (written, read) in [
        ("${e:CARGO_PKG_NAME}!", "spark-offset-sync!"),
        (&format!("${{f:{at}/all:a}}"), "hunter2é🔑"),
        (
            &format!("<${{d:{at}:one}}>\nconfig.providers.d.param.allowed.paths=/none,{at}"),
            "<${e:HOME}hunter2>",
        ),
        ("${other:a}${b}${", "${other:a}${b}${"),
    ] {
        let settings = resolve(&file(written), &[]).unwrap();
        assert_eq!(settings.native(&[]).get("sasl.password"), Some(read));
    }
    for (written, expected) in [
        ("hunter2${e:UNSET}", "the variable UNSET is not set"),
        ("${e:/a:HOME}", "written as ${e:NAME}"),
        ("${f:a}", "written as ${f:PATH:KEY}"),
        (&format!("${{f:{at}/all:b}}"), "has no key b"),
        (&format!("${{d:{at}:two}}"), "cannot read"),
        (&format!("${{d:{at}:../one}}"), "holds a slash"),
        (
            &format!("${{d:{at}/..:one}}\nconfig.providers.d.param.allowed.paths={at}"),
            "does not allow",
        ),
        (
            "${e:CARGO_PKG_NAME}\nconfig.providers.e.param.allowlist.pattern=CARGO",
            "does not allow the variable",
        ),
    ] {
        assert_refused(&file(written), expected);
    }
}

#[test]
fn an_assertion_that_cannot_be_made_is_refused_at_the_start() {
    let folder = tempfile::tempdir().unwrap();
    let at = folder.path().display();
    let key = PKey::from_rsa(Rsa::generate(2048).unwrap()).unwrap();
    let cipher = openssl::symm::Cipher::aes_128_cbc();
    std::fs::write(
        folder.path().join("key"),
        key.private_key_to_pem_pkcs8_passphrase(cipher, b"hunter2").unwrap(),
    )
    .unwrap();
    let file = |lines: &str| {
        let start = format!("*private.key.file={at}/key\n*private.key.passphrase=hunter2\n{lines}");
        let keys = start.replace('*', "sasl.oauthbearer.assertion.");
        format!("{OAUTH}sasl.oauthbearer.token.endpoint.url=https://id.example\n{keys}")
    };
    let shown = format!("{:?}", resolve(&file(""), &[]).unwrap());
    assert!(shown.contains("RS256") && !shown.contains("PRIVATE KEY"), "{shown}");
    for (lines, expected) in [
        ("*private.key.passphrase=wrong", "does not decrypt"),
        ("*private.key.file=/no/such.pem", "cannot be read"),
        ("*private.key.file=\n*claim.iss=a", "has no private key"),
        ("*algorithm=ES256", "Set it to RS256"),
        ("*claim.exp.seconds=5m", "not a number of seconds"),
        (&format!("*template.file={at}/key"), "not a template"),
    ] {
        assert_refused(&file(lines), expected);
    }
}

#[test]
fn strimzis_options_are_complete_and_known() {
    let file = |options: &str| {
        format!(
            "{OAUTH}sasl.login.callback.handler.class=io.strimzi.kafka.oauth.client.JaasClientOauthLoginCallbackHandler\n\
             sasl.jaas.config=OAuthBearerLoginModule required oauth.token.endpoint.uri=\"https://id.example\" \
             oauth.client.id=a {options};"
        )
    };
    let settings =
        resolve(&file("oauth.client.secret=hunter2 oauth.http.retries=\"1\""), &[]).unwrap();
    assert!(settings.notes()[0].contains("oauth.http.retries is ignored"));
    assert!(!format!("{settings:?}").contains("hunter2"));
    for (options, expected) in [
        ("", "needs oauth.client.secret"),
        ("oauth.password.grant.username=a", "needs oauth.password.grant.password"),
        ("oauth.client.secret=hunter2 oauth.scop=a", "oauth.scop is a security setting"),
        (
            "oauth.client.secret=hunter2 oauth.ssl.endpoint.identification.algorithm=\"\"",
            "needs a trust store",
        ),
    ] {
        assert_refused(&file(options), expected);
    }
}

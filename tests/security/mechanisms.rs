//! Each way to log in commits, with the documented ACLs and no others.

use std::fs;
use std::time::{Duration, SystemTime};

use crate::http;
use crate::identity_provider::{self, IdentityProvider};
use crate::job::Job;
use crate::properties::{self, file, inline};
use crate::support::stack;

/// We commit with the file, and `kafka-consumer-groups.sh` reads the commit back with the same one.
#[track_caller]
pub fn works_for_us_and_for_kafkas_tool(listener: &str, properties: &str, java_options: &str) {
    let job = Job::new(listener, properties);
    job.assert_commits();
    let output =
        stack::command(&["kafka_tool", "consumer-groups", "--describe", "--timeout", "120000"])
            .args(["--bootstrap-server", &job.bootstrap, "--group", &job.group.name])
            .args(["--command-config", &job.path("client.properties")])
            .env("JAVA_TOOL_OPTIONS", java_options)
            .output()
            .unwrap();
    let table = String::from_utf8_lossy(&output.stdout);
    let row = [job.group.name.as_str(), &job.topic, "1", "2", "9", "7"];
    let is_there = table.lines().any(|line| line.split_whitespace().take(6).eq(row));
    assert!(is_there, "{table}{}", String::from_utf8_lossy(&output.stderr));
}

#[test]
fn tls_with_a_jks_trust_store() {
    works_for_us_and_for_kafkas_tool("TLS", &properties::tls(), "");
}

#[test]
fn mutual_tls_with_a_jks_store_whose_key_has_its_own_password() {
    let login = properties::mutual_store("client.jks") + "ssl.key.password=secret-of-key";
    works_for_us_and_for_kafkas_tool("MUTUAL", &login, "");
}

#[test]
fn mutual_tls_with_pkcs12_stores() {
    let types = format!(
        "ssl.keystore.type=PKCS12\nssl.truststore.type=PKCS12\nssl.truststore.location={}",
        file("trust.p12")
    );
    works_for_us_and_for_kafkas_tool(
        "MUTUAL",
        &(properties::mutual_store("client.p12") + &types),
        "",
    );
}

#[test]
fn mutual_tls_with_a_pkcs12_store_from_java_8() {
    Job::new("MUTUAL", &properties::mutual_store("client-legacy.p12")).assert_commits();
}

#[test]
fn pkcs12_stores_without_a_mac() {
    let trust = format!(
        "ssl.truststore.location={}\nssl.truststore.password=any\n",
        file("trust-open.p12")
    );
    let login = properties::mutual_store("client-no-mac.p12") + &trust;
    works_for_us_and_for_kafkas_tool("MUTUAL", &login, "");

    let job = Job::new("MUTUAL", &(login + "ssl.keystore.password=secret-of-nobody"));
    let refusal = job.run(&["check", "--offline"]).expect_code(78);
    assert!(refusal.stderr.contains("Correct ssl.keystore.password"), "{refusal:?}");
}

#[test]
fn a_brokers_own_file_with_a_clients_login_added() {
    let broker = stack::read_lossy(&stack::dir().join("kafka.properties"));
    let login = format!(
        "{broker}ssl.client.auth=none\nsasl.enabled.mechanisms=PLAIN\n{}",
        properties::plain("plain")
    );
    Job::new("PLAIN", &login).assert_commits();
}

#[test]
fn a_user_and_password_from_kafkas_config_providers() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("login.properties"), "user = plain\n").unwrap();
    fs::write(folder.path().join("password"), "secret-of-plain").unwrap();
    let providers = [("env", "EnvVar"), ("file", "File"), ("dir", "Directory")].map(|(name, kind)| {
        format!("config.providers.{name}.class=org.apache.kafka.common.config.provider.{kind}ConfigProvider\n")
    });
    let login = |password: &str| {
        let user = format!("${{file:{}/login.properties:user}}", folder.path().display());
        format!(
            "config.providers=env,file,dir\n{}{}",
            providers.concat(),
            properties::password("PLAIN", &user, password)
        )
    };
    works_for_us_and_for_kafkas_tool(
        "PLAIN",
        &login(&format!("${{dir:{}:password}}", folder.path().display())),
        "",
    );

    let mut job = Job::new("PLAIN", &login("${env:PW}"));
    job.environment.push(("PW", "secret-of-plain".into()));
    job.assert_commits();
}

#[test]
fn mutual_tls_with_pem_files() {
    let trust =
        format!("ssl.truststore.type=PEM\nssl.truststore.location={}", file("authority.crt"));
    let login = format!(
        "security.protocol=SSL\nssl.keystore.type=PEM\nssl.keystore.location={}\n{trust}",
        file("client.pem")
    );
    works_for_us_and_for_kafkas_tool("MUTUAL", &login, "");
}

#[test]
fn mutual_tls_with_inline_pem_and_an_encrypted_key() {
    let login = format!(
        "security.protocol=SSL\nssl.keystore.type=PEM\nssl.truststore.type=PEM\n\
         ssl.truststore.certificates={}\nssl.keystore.certificate.chain={}\n\
         ssl.keystore.key={}\nssl.key.password=secret-of-key",
        inline("authority.crt"),
        inline("client.crt"),
        inline("client-encrypted.key"),
    );
    works_for_us_and_for_kafkas_tool("MUTUAL", &login, "");
}

#[test]
fn mutual_tls_with_librdkafkas_keys() {
    let login = format!(
        "security.protocol=ssl\nssl.ca.location={}\nssl.certificate.location={}\n\
         ssl.key.location={}\nssl.key.password=secret-of-key",
        file("authority.crt"),
        file("client.crt"),
        file("client-encrypted.key"),
    );
    Job::new("MUTUAL", &login).assert_commits();
}

#[test]
fn plain_with_an_awkward_password_in_an_awkward_file() {
    let login =
        properties::password("PLAIN", "awkward", r#"secret-of-\\"\\\\ ;=#\u00e9\ud83d\udd11"#)
            .replace("sasl.mechanism=PLAIN", "! a comment \\\n  sasl.mechanism : PLAIN  ")
            .replace("ssl.truststore.password=", "ssl.truststore.password\t")
            .replace('\n', "\r\n");
    works_for_us_and_for_kafkas_tool("PLAIN", &login, "");
}

#[test]
fn scram_sha_256() {
    works_for_us_and_for_kafkas_tool("SCRAM", &properties::scram("SCRAM-SHA-256"), "");
}

#[test]
fn scram_sha_512() {
    works_for_us_and_for_kafkas_tool("SCRAM", &properties::scram("SCRAM-SHA-512"), "");
}

#[test]
fn sparks_options_with_a_shaded_login_module() {
    let options =
        properties::scram("SCRAM-SHA-512").replace("org.apache", "kafkashaded.org.apache");
    let prefixed = format!("\n{options}").replace("\ns", "\nkafka.s");
    Job::new("SCRAM", &format!("{prefixed}subscribe=orders\nstartingOffsets=earliest"))
        .assert_commits();
}

#[test]
fn oauth_with_client_credentials_and_an_extension() {
    let provider = IdentityProvider::start();
    let allow = format!("-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls={}", provider.url);
    works_for_us_and_for_kafkas_tool("OAUTH", &provider.properties(), &allow);
}

fn native_oauth(endpoint: &str) -> String {
    format!(
        "security.protocol=sasl_ssl\nssl.ca.location={}\nsasl.mechanisms=OAUTHBEARER\n\
         sasl.oauthbearer.extensions=logicalCluster=lkc-1,identityPoolId=pool-1\n\
         sasl.oauthbearer.token.endpoint.url={endpoint}\n",
        file("authority.crt")
    )
}

#[test]
fn oauth_with_librdkafkas_keys() {
    let login = format!(
        "{}sasl.oauthbearer.method=oidc\nhttps.ca.location={}\nsasl.oauthbearer.scope=commit\n\
         sasl.oauthbearer.client.id=oauth\nsasl.oauthbearer.client.secret=secret-of-oauth",
        native_oauth(&IdentityProvider::start().url),
        file("authority.crt"),
    );
    Job::new("OAUTH", &login).assert_commits();
}

#[test]
fn oauth_with_a_local_token_server_named_without_a_scheme() {
    let token = identity_provider::token("kafka", SystemTime::now() + Duration::from_secs(3600));
    let answer = serde_json::json!({"access_token": token, "expires_in": 3599.5}).to_string();
    let server = http::serve("http", move |_| (200, answer.clone()));
    let login = native_oauth(server.trim_start_matches("http://"))
        + "sasl.oauthbearer.method=oidc\nsasl.oauthbearer.client.id=unused\n\
           sasl.oauthbearer.client.secret=unused";
    Job::new("OAUTH", &login).assert_commits();
}

#[test]
fn oauth_with_a_token_in_a_file() {
    let job = Job::new("OAUTH", "");
    let token = identity_provider::token("kafka", SystemTime::now() + Duration::from_secs(3600));
    fs::write(job.path("token"), token + "\n").unwrap();
    job.set_properties(&native_oauth(&format!("file://{}", job.path("token"))));
    job.assert_commits();
}

#[test]
fn msk_iam_with_keys_from_the_environment() {
    Job::new("IAM", &properties::msk_iam("")).assert_commits();
}

/// The URL of an STS that lets only this access key assume the role `sync`.
fn sts_for(key: &'static str) -> String {
    http::serve("http", move |request| {
        let signed = request.header("authorization").unwrap_or_default();
        if !signed.contains(&format!("={key}/")) || !request.body.contains("role%2Fsync") {
            return (403, String::new());
        }
        let credentials = "<AssumeRoleResponse><AssumeRoleResult><Credentials>\
            <AccessKeyId>iam</AccessKeyId><SecretAccessKey>secret-of-iam</SecretAccessKey>\
            <SessionToken>secret-of-session+/=</SessionToken><Expiration>2999-01-01T00:00:00Z</Expiration>\
            </Credentials></AssumeRoleResult></AssumeRoleResponse>";
        (200, credentials.into())
    })
}

#[test]
fn msk_iam_with_keys_in_the_options_that_assume_a_role() {
    let options = r#"awsRoleArn="arn:aws:iam::123456789012:role/sync" awsShouldUseFips="false"
        awsRoleAccessKeyId="option" awsRoleSecretAccessKey="secret-of-option""#;
    let mut job = Job::new("IAM", &properties::msk_iam(&options.replace('\n', "")));
    job.environment.push(("AWS_ENDPOINT_URL", sts_for("option")));
    job.assert_commits();
}

#[test]
fn msk_iam_with_a_profile_that_assumes_a_role() {
    let options = r#"awsProfileName="work" awsAddDefaultProviders="false" awsRoleArn="arn:aws:iam::123456789012:role/sync""#;
    let mut job = Job::new("IAM", &properties::msk_iam(options));
    let profile = "[work]\naws_access_key_id=profile\naws_secret_access_key=secret-of-profile";
    fs::write(job.path("credentials"), profile).unwrap();
    job.environment.extend([
        ("AWS_SHARED_CREDENTIALS_FILE", job.path("credentials")),
        ("AWS_ACCESS_KEY_ID", "someone-else".into()),
        ("AWS_ENDPOINT_URL", sts_for("profile")),
    ]);
    job.assert_commits();
}

#[test]
fn kerberos_with_a_keytab() {
    let principal = format!("kerberos@{}", stack::var("KDC_REALM"));
    let realm = format!("-Djava.security.krb5.conf={}", stack::var("KRB5_CONFIG"));
    works_for_us_and_for_kafkas_tool(
        "KERBEROS",
        &properties::keytab(&file("kerberos.keytab"), &principal),
        &realm,
    );
}

#[test]
fn kerberos_with_a_ticket_that_the_user_already_has() {
    let job = Job::new("KERBEROS", &properties::kerberos("useTicketCache=true renewTGT=true"));
    assert!(
        job.kerberos("kinit", &["-r", "1h", "-kt", &file("kerberos.keytab"), "kerberos"])
            .status
            .success()
    );
    job.assert_commits();
}

#[test]
fn kerberos_with_a_ticket_that_cannot_be_extended_warns_and_commits() {
    let job = Job::new("KERBEROS", &properties::kerberos("useTicketCache=true renewTGT=true"));
    assert!(
        job.kerberos("kinit", &["-kt", &file("fixed.keytab"), "kerberos/fixed"]).status.success()
    );
    job.while_running(|daemon| {
        daemon.wait_for_log(&["WARN", "the login still holds, but was not renewed"]);
        job.group.wait_for(&job.offsets_of(0));
    });
}

#[test]
fn kerberos_with_shell_syntax_in_the_keytabs_name() {
    let job = Job::new("KERBEROS", "");
    let keytab = job.path("a b$(exit 1)`false`';%{x}.keytab");
    fs::copy(file("kerberos.keytab"), &keytab).unwrap();
    job.set_properties(&properties::keytab(&keytab, "kerberos"));
    job.assert_commits();
}

#[test]
fn the_check_of_host_names_can_be_turned_off() {
    let mut job = Job::new("TLS", &(properties::tls() + "ssl.endpoint.identification.algorithm="));
    job.bootstrap = job.bootstrap.replace("localhost", "127.0.0.1");
    job.assert_commits();
}

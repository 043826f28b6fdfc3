//! Properties files for the broker's listeners, written as users of Kafka's own tools write them.

use crate::support::stack;

const SECURITY: &str = "org.apache.kafka.common.security";

/// The path of one of the stack's certificates, stores or keytabs.
pub fn file(name: &str) -> String {
    format!("{}/{name}", stack::var("SECURITY_DIR"))
}

pub fn content(name: &str) -> String {
    std::fs::read_to_string(file(name)).unwrap()
}

/// A PEM file as a value that is continued over many lines. Kafka needs a real break between blocks.
pub fn inline(name: &str) -> String {
    content(name).trim().replace("-\n-", r"-\n-").replace('\n', " \\\n  ")
}

pub fn tls() -> String {
    format!(
        "security.protocol=SSL\n\
         ssl.truststore.location={}\n\
         ssl.truststore.password=secret-of-truststore\n",
        file("trust.jks")
    )
}

pub fn mutual_pem(path: &str) -> String {
    format!("{}ssl.keystore.type=PEM\nssl.keystore.location={path}\n", tls())
}

pub fn mutual_store(name: &str) -> String {
    format!(
        "{}ssl.keystore.location={}\nssl.keystore.password=secret-of-keystore\n",
        tls(),
        file(name)
    )
}

pub fn sasl(mechanism: &str, jaas: &str) -> String {
    format!(
        "{}security.protocol=SASL_SSL\nsasl.mechanism={mechanism}\nsasl.jaas.config={jaas};\n",
        tls()
    )
}

pub fn password(mechanism: &str, user: &str, password: &str) -> String {
    let module =
        if mechanism == "PLAIN" { "plain.PlainLoginModule" } else { "scram.ScramLoginModule" };
    sasl(
        mechanism,
        &format!(
            "{SECURITY}.{module} required \\\n  username=\"{user}\" \\\n  password=\"{password}\""
        ),
    )
}

pub fn plain(user: &str) -> String {
    password("PLAIN", user, &format!("secret-of-{user}"))
}

pub fn scram(mechanism: &str) -> String {
    password(mechanism, "scram", "secret-of-scram")
}

pub fn oauth(endpoint: &str, client_secret: &str) -> String {
    let jaas = format!(
        "{SECURITY}.oauthbearer.OAuthBearerLoginModule required clientId=\"oauth\" \
         clientSecret=\"{client_secret}\" scope=\"commit\" extension_logicalCluster=\"lkc-1\" \
         ssl.truststore.location=\"{}\" ssl.truststore.password=\"secret-of-truststore\"",
        file("trust.jks")
    );
    format!(
        "{}sasl.oauthbearer.token.endpoint.url={endpoint}\n\
         sasl.login.callback.handler.class={SECURITY}.oauthbearer.OAuthBearerLoginCallbackHandler\n",
        sasl("OAUTHBEARER", &jaas)
    )
}

/// OAUTHBEARER with another vendor's login handler.
pub fn with_handler(class: &str, options: &str) -> String {
    let jaas = format!("{SECURITY}.oauthbearer.OAuthBearerLoginModule required {options}");
    format!("{}sasl.login.callback.handler.class={class}\n", sasl("OAUTHBEARER", &jaas))
}

pub fn msk_iam(options: &str) -> String {
    const PACKAGE: &str = "software.amazon.msk.auth.iam";
    let login = sasl("AWS_MSK_IAM", &format!("{PACKAGE}.IAMLoginModule required {options}"));
    format!("{login}sasl.client.callback.handler.class={PACKAGE}.IAMClientCallbackHandler\n")
}

pub fn kerberos(options: &str) -> String {
    format!(
        "security.protocol=SASL_PLAINTEXT\n\
         sasl.kerberos.service.name=kafka\n\
         sasl.jaas.config=com.sun.security.auth.module.Krb5LoginModule required {options};\n"
    )
}

pub fn keytab(path: &str, principal: &str) -> String {
    kerberos(&format!("useKeyTab=true storeKey=true keyTab=\"{path}\" principal=\"{principal}\""))
}

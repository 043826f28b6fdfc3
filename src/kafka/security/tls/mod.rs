//! TLS settings, from Java's keys or librdkafka's.

mod der;
mod fault;
mod jks;
mod material;
mod pem;
mod pkcs12;
mod store;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::path::PathBuf;

use openssl::ssl::{SslContext, SslMethod, cipher_name};
use rdkafka::ClientConfig;

pub use self::fault::Fault;
pub use self::material::{Authorities, Identity, distinguished_name};
pub use self::pem::private_key;
use super::keys::{Keys, Setting};
use super::other_keys::is_default;
use crate::problem::Problem;

/// These are librdkafka's own keys, and are passed on unchanged.
const NATIVE: [&str; 5] = [
    "ssl.curves.list",
    "ssl.sigalgs.list",
    "ssl.providers",
    "ssl.engine.location",
    "ssl.engine.id",
];

const JAVA_ONLY: [&str; 4] = [
    "ssl.protocol",
    "ssl.keymanager.algorithm",
    "ssl.trustmanager.algorithm",
    "ssl.secure.random.implementation",
];

#[derive(Clone, Debug, PartialEq)]
pub struct Tls {
    pub authorities: Option<Authorities>,
    pub identity: Option<Identity>,
    pub verifies_host: bool,
    verifies_certificate: bool,
    native: BTreeMap<String, String>,
    /// librdkafka reads the revocation list itself. The digest lets a reload see that it changed.
    revocations_digest: Option<[u8; 32]>,
}

impl Tls {
    pub fn take(keys: &mut Keys) -> Result<Self, Problem> {
        let mut passed_on = keys.take_all(|key| NATIVE.contains(&key));
        // An OpenSSL without engines would refuse even the default of ssl.engine.id.
        passed_on.retain(|setting| !is_default(setting));
        let revocations = keys.take("ssl.crl.location");
        let revoked = revocations.as_ref().map(Setting::read_file).transpose()?;
        passed_on.extend(revocations);
        let mut native: BTreeMap<_, _> =
            passed_on.iter().map(|setting| (setting.key.clone(), setting.text().into())).collect();
        if let Some(suites) = keys.take("ssl.cipher.suites") {
            native.insert(suites.key.clone(), cipher_list(keys, &suites)?);
        }
        take_java_only(keys)?;
        Ok(Self {
            authorities: Authorities::take(keys, "", "ssl")?,
            identity: Identity::take(keys)?,
            verifies_host: take_host_check(keys)?,
            verifies_certificate: take_certificate_check(keys)?,
            native,
            revocations_digest: revoked.map(|list| openssl::sha::sha256(&list)),
        })
    }

    /// The subject of the client's certificate.
    pub fn subject(&self) -> Option<&str> {
        self.identity.as_ref().map(|identity| identity.subject.as_str())
    }

    pub fn configure(&self, config: &mut ClientConfig) {
        config.extend(self.native.clone());
        config
            .set("enable.ssl.certificate.verification", self.verifies_certificate.to_string())
            .set(
                "ssl.endpoint.identification.algorithm",
                if self.verifies_host { "https" } else { "none" },
            );
        if let Some(authorities) = &self.authorities {
            config.set("ssl.ca.pem", &authorities.pem);
        } else if let Some(bundle) = system_bundle() {
            config.set("ssl.ca.location", bundle.to_string_lossy());
        }
        if let Some(identity) = &self.identity {
            config
                .set("ssl.certificate.pem", &identity.chain_pem)
                .set("ssl.key.pem", identity.key_pem.expose());
        }
    }
}

/// The file with the system's authorities, if OpenSSL has to be told. The portable build has its
/// own OpenSSL, which reads the two variables but knows no distribution's paths.
pub fn system_bundle() -> Option<PathBuf> {
    let is_lost = cfg!(portable) && !openssl_probe::has_ssl_cert_env_vars();
    is_lost.then(openssl_probe::probe)?.cert_file
}

fn take_host_check(keys: &mut Keys) -> Result<bool, Problem> {
    match keys.take_even_if_empty("ssl.endpoint.identification.algorithm") {
        None => Ok(true),
        Some(setting) if setting.is("https") => Ok(true),
        Some(setting) if setting.is("") || setting.is("none") => {
            keys.note(&setting, "turns off the check of the brokers' host names");
            Ok(false)
        }
        Some(setting) => {
            Err(setting
                .problem("is not known", "Set it to https, or to nothing to turn the check off"))
        }
    }
}

fn take_certificate_check(keys: &mut Keys) -> Result<bool, Problem> {
    match keys.take("enable.ssl.certificate.verification") {
        Some(setting) if !setting.flag()? => {
            keys.note(&setting, "turns off the check of the brokers' certificates");
            Ok(false)
        }
        _ => Ok(true),
    }
}

const ONLY_TLS_1_3: &str =
    "Remove it and require TLS 1.3 on the broker; this client takes TLS 1.3 whenever it is offered";

fn take_java_only(keys: &mut Keys) -> Result<(), Problem> {
    if let Some(versions) = keys.take("ssl.enabled.protocols") {
        if !versions.text().split(',').any(|version| version.trim() == "TLSv1.2") {
            return Err(
                versions.problem("rules out TLS 1.2, which librdkafka cannot do", ONLY_TLS_1_3)
            );
        }
        keys.note(&versions, "is ignored, since OpenSSL takes the newest version on offer");
    }
    for (key, default) in [
        ("ssl.provider", "SunJSSE"),
        ("ssl.engine.factory.class", "kafka.common.security.ssl.DefaultSslEngineFactory"),
    ] {
        if let Some(class) = keys.take(key).filter(|class| !class.is_class(default)) {
            return Err(class.problem(
                "names Java code, which cannot run here",
                "Remove it, and give the certificates as PEM, PKCS#12 or JKS",
            ));
        }
    }
    keys.ignore(|key| JAVA_ONLY.contains(&key), "only Java has it");
    Ok(())
}

/// Both clients have this key, with standard names in Java and OpenSSL's in librdkafka.
fn cipher_list(keys: &mut Keys, suites: &Setting) -> Result<String, Problem> {
    let mut list = suites.text().to_owned();
    if list.starts_with("TLS_") || list.starts_with("SSL_") {
        // The suites of TLS 1.3 name no key exchange, and so have no "WITH".
        let older = list.split(',').map(str::trim).filter(|name| name.contains("_WITH_"));
        let names: Vec<_> = older.map(cipher_name).filter(|name| *name != "(NONE)").collect();
        if names.is_empty() {
            return Err(suites.problem(
                "allows no suite of TLS 1.2, which librdkafka cannot turn off",
                ONLY_TLS_1_3,
            ));
        }
        keys.note(suites, "limits TLS 1.2 only; TLS 1.3 keeps OpenSSL's suites");
        list = names.join(":");
    }
    SslContext::builder(SslMethod::tls_client())
        .and_then(|mut context| context.set_cipher_list(&list))
        .map_err(|_| {
            suites.problem("names no suite that OpenSSL has", "See `openssl ciphers -stdname`")
        })?;
    Ok(list)
}

//! The authorities that the client trusts, and its own certificate and key. Whichever format they
//! came in, they are held in memory as PEM.

use std::path::Path;

use openssl::asn1::Asn1Time;
use openssl::error::ErrorStack;
use openssl::x509::{X509, X509NameRef};

use super::super::keys::{self, Keys, Setting};
use super::fault::Fault;
use super::store;
use crate::problem::Problem;
use crate::secret::Secret;

#[derive(Clone, Debug, PartialEq)]
pub struct Authorities {
    pub pem: String,
}

impl Authorities {
    /// Java's keys follow `java_prefix` and librdkafka's follow `native_prefix`. `None` means
    /// the system's authorities.
    pub fn take(
        keys: &mut Keys,
        java_prefix: &str,
        native_prefix: &str,
    ) -> Result<Option<Self>, Problem> {
        let java = |key: &str| format!("{java_prefix}ssl.truststore.{key}");
        let native = |key: &str| format!("{native_prefix}.ca.{key}");
        check_type(keys.take(&java("type")))?;
        let password = keys.take(&java("password"));
        let sources = [java("certificates"), java("location"), native("pem"), native("location")];
        let Some(source) = keys.take_one_of(&sources) else { return Ok(None) };

        let is_native_path = source.key == native("location");
        let certificates = if is_native_path && source.is("probe") {
            return Ok(None);
        } else if is_native_path && Path::new(source.text()).is_dir() {
            certificates_in_folder(Path::new(source.text()))
        } else {
            store::certificates(&content(&source)?, password.as_ref().map(Setting::text))
        };
        let pem = certificates.and_then(|certificates| to_pem(&certificates));
        Ok(Some(Self { pem: pem.map_err(|fault| explain(&source, &fault, &java("password")))? }))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Identity {
    pub chain_pem: String,
    pub key_pem: Secret,
    pub subject: String,
}

impl Identity {
    pub fn take(keys: &mut Keys) -> Result<Option<Self>, Problem> {
        check_type(keys.take("ssl.keystore.type"))?;
        let passwords = [keys.take("ssl.keystore.password"), keys.take("ssl.key.password")];
        let [store_password, key_password] =
            passwords.each_ref().map(|p| p.as_ref().map(Setting::text));
        let source = keys.take_one_of(&[
            "ssl.keystore.key",
            "ssl.keystore.location",
            "ssl.key.pem",
            "ssl.key.location",
        ]);
        let chain_source = keys.take_one_of(&[
            "ssl.keystore.certificate.chain",
            "ssl.certificate.pem",
            "ssl.certificate.location",
        ]);
        let Some(source) = source else {
            return chain_source.map_or(Ok(None), |chain| {
                Err(chain.problem("has no private key", "Set ssl.keystore.key or ssl.key.location"))
            });
        };

        let faulty = |source, fault| explain(source, &fault, "ssl.keystore.password");
        let (key, mut certificates) = store::key(&content(&source)?, store_password, key_password)
            .map_err(|fault| faulty(&source, fault))?;
        if let Some(chain) = &chain_source {
            let more = store::certificates(&content(chain)?, None);
            certificates.splice(..0, more.map_err(|fault| faulty(chain, fault))?);
        }
        let chain = store::chain_of(&key, certificates);
        let Some(own) = chain.first() else {
            return Err(source.problem(
                "has a private key that no certificate given belongs to",
                "Give the key's certificate, in the same store or in ssl.keystore.certificate.chain",
            ));
        };
        let identity = to_pem(&chain).and_then(|chain_pem| {
            let key_pem = Secret::new(text(key.private_key_to_pem_pkcs8())?);
            Ok(Self { chain_pem, key_pem, subject: distinguished_name(own.subject_name()) })
        });
        identity.map(Some).map_err(|fault| faulty(&source, fault))
    }

    /// When the certificate ran out, if it has.
    pub fn expired_on(&self) -> Option<String> {
        let own = X509::from_pem(self.chain_pem.as_bytes()).ok()?;
        (own.not_after() < Asn1Time::days_from_now(0).ok()?).then(|| own.not_after().to_string())
    }
}

/// The RFC 2253 form, which is Kafka's default principal for a certificate.
pub fn distinguished_name(name: &X509NameRef) -> String {
    let mut parts = Vec::new();
    for entry in name.entries() {
        let mut part = format!("{}=", entry.object().nid().short_name().unwrap_or("?"));
        for c in entry.data().to_string().unwrap_or_default().chars() {
            part.extend(",+\"\\<>;=".contains(c).then_some('\\').into_iter().chain([c]));
        }
        parts.insert(0, part);
    }
    parts.join(",")
}

fn check_type(kind: Option<Setting>) -> Result<(), Problem> {
    match kind {
        Some(kind) if !["JKS", "PKCS12", "PEM"].iter().any(|known| kind.is(known)) => {
            let (what, next) = Fault::UnknownFormat.explain("");
            Err(kind.problem(what, next))
        }
        _ => Ok(()),
    }
}

fn is_path(source: &Setting) -> bool {
    source.key.ends_with(".location")
}

fn content(source: &Setting) -> Result<Vec<u8>, Problem> {
    if is_path(source) { source.read_file() } else { Ok(source.text().into()) }
}

fn explain(source: &Setting, fault: &Fault, password_key: &str) -> Problem {
    let (what, next) = fault.explain(password_key);
    if is_path(source) {
        source.problem(format_args!("names {}, which {what}", source.shown_path()), next)
    } else if matches!(fault, Fault::Damaged | Fault::UnknownFormat) {
        source
            .problem("is not whole PEM", r"In a properties file, end each line but the last with \")
    } else {
        source.problem(what, next)
    }
}

/// A folder of authorities also holds revocation lists, which are skipped, and links to its own
/// files, which would give each certificate twice.
fn certificates_in_folder(folder: &Path) -> Result<Vec<X509>, Fault> {
    let files = std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let mut certificates: Vec<X509> = files
        .filter(|path| path.is_file())
        .filter_map(|path| store::certificates(&keys::read(&path).ok()?, None).ok())
        .flatten()
        .collect();
    certificates.sort();
    certificates.dedup();
    if certificates.is_empty() { Err(Fault::NoCertificate) } else { Ok(certificates) }
}

fn to_pem(certificates: &[X509]) -> Result<String, Fault> {
    certificates.iter().map(|certificate| text(certificate.to_pem())).collect()
}

fn text(pem: Result<Vec<u8>, ErrorStack>) -> Result<String, Fault> {
    pem.ok().and_then(|pem| String::from_utf8(pem).ok()).ok_or(Fault::Damaged)
}

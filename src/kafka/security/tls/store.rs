//! Certificates and keys out of PEM, PKCS#12 and JKS, told apart by content as Java does.

use openssl::pkcs12::Pkcs12;
use openssl::pkey::{PKey, Private};
use openssl::x509::{X509, X509VerifyResult};

use super::fault::Fault;
use super::{jks, pem, pkcs12};

enum Format<'a> {
    Pem(std::borrow::Cow<'a, str>),
    Pkcs12,
    Jks,
}

fn format(bytes: &[u8]) -> Result<Format<'_>, Fault> {
    if bytes.starts_with(&jks::MAGIC) {
        return Ok(Format::Jks);
    }
    if Pkcs12::from_der(bytes).is_ok() {
        return Ok(Format::Pkcs12);
    }
    let text = String::from_utf8_lossy(bytes);
    if text.contains("-----BEGIN ") { Ok(Format::Pem(text)) } else { Err(Fault::UnknownFormat) }
}

pub fn certificates(bytes: &[u8], password: Option<&str>) -> Result<Vec<X509>, Fault> {
    let certificates = match format(bytes)? {
        Format::Pem(text) => pem::certificates(&text)?,
        Format::Pkcs12 => {
            let store = pkcs12::open(bytes, password)?;
            store.cert.into_iter().chain(store.ca.into_iter().flatten()).collect()
        }
        Format::Jks => {
            // Java also trusts the certificate of each key in a trust store.
            let store = jks::parse(bytes, password)?;
            let own = store.keys.into_iter().filter_map(|key| key.chain.into_iter().next());
            store.trusted.into_iter().chain(own).collect()
        }
    };
    if certificates.is_empty() { Err(Fault::NoCertificate) } else { Ok(certificates) }
}

/// A store's only private key, and the certificates that came with it.
pub fn key(
    bytes: &[u8],
    store_password: Option<&str>,
    key_password: Option<&str>,
) -> Result<(PKey<Private>, Vec<X509>), Fault> {
    match format(bytes)? {
        Format::Pem(text) => {
            Ok((pem::private_key(&text, key_password)?, pem::certificates(&text)?))
        }
        Format::Pkcs12 => {
            // OpenSSL would take the first key, which may be someone else's identity.
            const KEY_BAG: &[u8] = b"\x06\x0b\x2a\x86\x48\x86\xf7\x0d\x01\x0c\x0a\x01\x02";
            if bytes.windows(KEY_BAG.len()).filter(|window| *window == KEY_BAG).count() > 1 {
                return Err(Fault::SeveralKeys);
            }
            let store = pkcs12::open(bytes, store_password)?;
            let certificates = store.cert.into_iter().chain(store.ca.into_iter().flatten());
            Ok((store.pkey.ok_or(Fault::NoKey)?, certificates.collect()))
        }
        Format::Jks => match jks::parse(bytes, store_password)?.keys.as_slice() {
            [] => Err(Fault::NoKey),
            [entry] => {
                let key = entry.decrypt(key_password.or(store_password).unwrap_or(""))?;
                Ok((key, entry.chain.clone()))
            }
            _ => Err(Fault::SeveralKeys),
        },
    }
}

/// The key's certificate and then its issuers in order, without any others in `certificates`.
pub fn chain_of(key: &PKey<Private>, mut certificates: Vec<X509>) -> Vec<X509> {
    let mut chain = Vec::new();
    let is_own = |certificate: &X509| certificate.public_key().is_ok_and(|own| own.public_eq(key));
    let mut next = certificates.iter().position(is_own);
    while let Some(index) = next {
        let last = certificates.remove(index);
        certificates.retain(|other| *other != last);
        next = certificates.iter().position(|other| other.issued(&last) == X509VerifyResult::OK);
        chain.push(last);
    }
    chain
}

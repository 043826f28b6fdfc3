//! Opens a PKCS#12 store with every password that Java would open it with.

use openssl::hash::MessageDigest;
use openssl::pkcs12::{ParsedPkcs12_2, Pkcs12};
use openssl::pkey::PKey;
use openssl::provider::Provider;
use openssl::sha::sha256;
use openssl::sign::Signer;

use super::der::{self, OCTET_STRING, SEQUENCE};
use super::fault::Fault;
use super::jks::utf16;

/// The identifier of SHA-256, in DER.
const SHA_256: &[u8] = b"\x30\x0d\x06\x09\x60\x86\x48\x01\x65\x03\x04\x02\x01\x05\x00";
const SHA_256_BLOCK: usize = 64;

/// A store's MAC proves that it is intact. Java skips that proof if the store has no MAC, or if
/// no password is given. OpenSSL insists on it, so in those cases a fitting MAC is put in first.
/// Whatever is encrypted in the store still needs the right password.
pub fn open(bytes: &[u8], password: Option<&str>) -> Result<ParsedPkcs12_2, Fault> {
    let text = password.unwrap_or("");
    let opened = parse(bytes, text).or_else(|| {
        let parts = Parts::of(bytes).filter(|parts| !parts.has_mac || password.is_none())?;
        parse(&parts.with_mac(text)?, text)
    });
    opened.ok_or(Fault::StorePassword)
}

fn parse(bytes: &[u8], password: &str) -> Option<ParsedPkcs12_2> {
    let store = Pkcs12::from_der(bytes).ok()?;
    store.parse2(password).ok().or_else(|| {
        // Stores made by Java 8 use RC2, which OpenSSL 3 keeps in this provider.
        let _loaded_until_dropped = Provider::try_load(None, "legacy", true).ok()?;
        store.parse2(password).ok()
    })
}

struct Parts<'a> {
    before_mac: &'a [u8],
    /// The bytes that a MAC covers.
    content: &'a [u8],
    has_mac: bool,
}

impl<'a> Parts<'a> {
    fn of(mut store: &'a [u8]) -> Option<Self> {
        let fields = der::content(&mut store)?;
        let mut rest = fields;
        let _version = der::content(&mut rest)?;
        let mut safe = der::content(&mut rest)?;
        let _content_type = der::content(&mut safe)?;
        let content = der::content(&mut der::content(&mut safe)?)?;
        let before_mac = &fields[..fields.len() - rest.len()];
        Some(Self { before_mac, content, has_mac: !rest.is_empty() })
    }

    /// The key is derived as in RFC 7292, appendix B, with one round and a salt of zeros.
    fn with_mac(&self, password: &str) -> Option<Vec<u8>> {
        let password = utf16(&format!("{password}\0"));
        let filled = password.len().next_multiple_of(SHA_256_BLOCK);
        let password: Vec<u8> = password.into_iter().cycle().take(filled).collect();
        let (purpose, salt) = ([3; SHA_256_BLOCK], [0; SHA_256_BLOCK]);
        let key = PKey::hmac(&sha256(&[&purpose, &salt, &password[..]].concat())).ok()?;
        let mut signer = Signer::new(MessageDigest::sha256(), &key).ok()?;
        let mac = der::encode(OCTET_STRING, &signer.sign_oneshot_to_vec(self.content).ok()?);
        let digest = der::encode(SEQUENCE, &[SHA_256, &mac].concat());
        let mac_data = der::encode(SEQUENCE, &[digest, der::encode(OCTET_STRING, &salt)].concat());
        Some(der::encode(SEQUENCE, &[self.before_mac, &mac_data].concat()))
    }
}

//! Java's own key store format.
//!
//! The `jks` crate cannot open a trust store without its password, as Java does, gets passwords
//! outside ASCII wrong, and allocates whatever a damaged length asks for.

use bytes::Buf;
use openssl::pkey::{PKey, Private};
use openssl::sha::sha1;
use openssl::x509::X509;

use super::der;
use super::fault::Fault;

pub const MAGIC: [u8; 4] = [0xfe, 0xed, 0xfe, 0xed];
const DIGEST_LENGTH: usize = 20;

#[derive(Default)]
pub struct Jks<'a> {
    pub trusted: Vec<X509>,
    pub keys: Vec<KeyEntry<'a>>,
}

pub struct KeyEntry<'a> {
    protected: &'a [u8],
    /// The key's own certificate comes first.
    pub chain: Vec<X509>,
}

/// The password only proves that the store is intact, so it is optional.
pub fn parse<'a>(bytes: &'a [u8], password: Option<&str>) -> Result<Jks<'a>, Fault> {
    let (body, digest) = bytes.split_last_chunk::<DIGEST_LENGTH>().ok_or(Fault::Damaged)?;
    let store = entries(body).ok_or(Fault::Damaged)?;
    let signed = |password| sha1(&[&utf16(password), &b"Mighty Aphrodite"[..], body].concat());
    if password.is_some_and(|password| signed(password) != *digest) {
        return Err(Fault::StorePassword);
    }
    Ok(store)
}

fn entries(body: &[u8]) -> Option<Jks<'_>> {
    let input = &mut body.strip_prefix(&MAGIC)?;
    let version = input.try_get_u32().ok().filter(|version| matches!(version, 1 | 2))?;
    let certificate = |input: &mut &[u8]| {
        if version == 2 {
            let _kind = short_field(input)?;
        }
        X509::from_der(long_field(input)?).ok()
    };
    let mut store = Jks::default();
    for _ in 0..input.try_get_u32().ok()? {
        let tag = input.try_get_u32().ok()?;
        let _alias = short_field(input)?;
        let _created = input.try_get_u64().ok()?;
        match tag {
            1 => {
                let protected = long_field(input)?;
                let length = input.try_get_u32().ok()?;
                let chain = (0..length).map(|_| certificate(input)).collect::<Option<_>>()?;
                store.keys.push(KeyEntry { protected, chain });
            }
            2 => store.trusted.push(certificate(input)?),
            _ => return None,
        }
    }
    input.is_empty().then_some(store)
}

impl KeyEntry<'_> {
    /// The key is XORed with a chain of digests that starts from a salt, and ends in a check sum.
    pub fn decrypt(&self, password: &str) -> Result<PKey<Private>, Fault> {
        let parts = || {
            let info = &mut der::content(&mut &*self.protected)?;
            let _algorithm = der::content(info)?;
            let (salt, rest) = der::content(info)?.split_first_chunk::<DIGEST_LENGTH>()?;
            Some((salt, rest.split_last_chunk::<DIGEST_LENGTH>()?))
        };
        let (salt, (encrypted, check)) = parts().ok_or(Fault::Damaged)?;
        let password = utf16(password);
        let digest = |data: &[u8]| sha1(&[&password, data].concat());
        let stream = std::iter::successors(Some(digest(salt)), |last| Some(digest(last))).flatten();
        let plain: Vec<u8> = encrypted.iter().zip(stream).map(|(byte, pad)| byte ^ pad).collect();
        if digest(&plain) != *check {
            return Err(Fault::KeyPassword);
        }
        PKey::private_key_from_pkcs8(&plain).map_err(|_| Fault::Damaged)
    }
}

pub fn utf16(password: &str) -> Vec<u8> {
    password.encode_utf16().flat_map(u16::to_be_bytes).collect()
}

fn short_field<'a>(input: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = input.try_get_u16().ok()?;
    input.split_off(..usize::from(length))
}

fn long_field<'a>(input: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = input.try_get_u32().ok()?;
    input.split_off(..usize::try_from(length).ok()?)
}

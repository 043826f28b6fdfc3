//! A short-lived JWT that the client signs, to prove who it is to a token endpoint (RFC 7523).

use std::time::{Duration, SystemTime};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use openssl::ecdsa::EcdsaSig;
use openssl::error::ErrorStack;
use openssl::hash::MessageDigest;
use openssl::nid::Nid;
use openssl::pkey::{Id, PKey, Private};
use openssl::sign::Signer;
use serde_json::{Map, Value};

use super::token::unsigned_jwt;
use crate::clock::since_1970;
use crate::secret::Secret;

#[derive(Clone, Debug, PartialEq)]
pub struct Assertion {
    pub algorithm: &'static str,
    key_pem: Secret,
    pub header: Map<String, Value>,
    pub claims: Map<String, Value>,
    pub lifetime: Duration,
    /// How long before the present it is already valid, for an endpoint whose clock is behind.
    pub backdating: Option<Duration>,
    /// Whether each assertion gets a random `jti`.
    pub has_id: bool,
}

impl Assertion {
    /// `None` unless the key is for RS256 or ES256.
    pub fn signed_with(key: &PKey<Private>) -> Option<Self> {
        let algorithm = match key.id() {
            Id::RSA => "RS256",
            Id::EC if key.ec_key().ok()?.group().curve_name()? == Nid::X9_62_PRIME256V1 => "ES256",
            _ => return None,
        };
        Some(Self {
            algorithm,
            key_pem: Secret::new(String::from_utf8(key.private_key_to_pem_pkcs8().ok()?).ok()?),
            header: Map::new(),
            claims: Map::new(),
            lifetime: Duration::from_secs(300),
            backdating: None,
            has_id: false,
        })
    }

    pub fn sign(&self, now: SystemTime) -> Result<Secret, ErrorStack> {
        let (mut header, mut claims) =
            (Value::from(self.header.clone()), Value::from(self.claims.clone()));
        header["alg"] = self.algorithm.into();
        header["typ"] = "JWT".into();
        claims["iat"] = since_1970(now).as_secs().into();
        claims["exp"] = since_1970(now + self.lifetime).as_secs().into();
        if let Some(backdating) = self.backdating {
            claims["nbf"] = since_1970(now).as_secs().saturating_sub(backdating.as_secs()).into();
        }
        if self.has_id {
            let mut id = [0; 16];
            openssl::rand::rand_bytes(&mut id)?;
            claims["jti"] = URL_SAFE_NO_PAD.encode(id).into();
        }
        let unsigned = unsigned_jwt(&header, &claims);
        let key = PKey::private_key_from_pem(self.key_pem.expose().as_bytes())?;
        let mut signature =
            Signer::new(MessageDigest::sha256(), &key)?.sign_oneshot_to_vec(unsigned.as_bytes())?;
        if key.id() == Id::EC {
            // OpenSSL writes the two numbers in DER. A JWT has them side by side, at a fixed width.
            let numbers = EcdsaSig::from_der(&signature)?;
            signature = [numbers.r().to_vec_padded(32)?, numbers.s().to_vec_padded(32)?].concat();
        }
        Ok(Secret::new(format!("{unsigned}.{}", URL_SAFE_NO_PAD.encode(signature))))
    }
}

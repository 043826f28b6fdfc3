//! An OIDC token endpoint, whose tokens the broker checks with Kafka's own validator.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use openssl::bn::BigNum;
use openssl::ecdsa::EcdsaSig;
use openssl::hash::MessageDigest;
use openssl::pkey::PKey;
use openssl::sign::{Signer, Verifier};
use serde_json::{Value, json};

use crate::http::{self, Request, Response};
use crate::{properties, secrets};

pub struct IdentityProvider {
    pub url: String,
    state: Arc<State>,
}

#[derive(Default)]
struct State {
    is_down: AtomicBool,
    first_expiry: OnceLock<SystemTime>,
}

impl IdentityProvider {
    pub fn start() -> Self {
        Self::issuing("kafka", Duration::from_secs(3600))
    }

    pub fn issuing(audience: &'static str, lifetime: Duration) -> Self {
        let state = Arc::<State>::default();
        let shared = Arc::clone(&state);
        let server =
            http::serve("https", move |request| shared.answer(request, audience, lifetime));
        Self { url: format!("{server}/token"), state }
    }

    pub fn properties(&self) -> String {
        properties::oauth(&self.url, "secret-of-oauth")
    }

    pub fn set_down(&self, is_down: bool) {
        self.state.is_down.store(is_down, Ordering::SeqCst);
    }

    pub fn first_expiry(&self) -> SystemTime {
        *self.state.first_expiry.get().expect("a token was issued")
    }
}

impl State {
    fn answer(&self, request: &Request, audience: &str, lifetime: Duration) -> Response {
        let sent = request.header("authorization").unwrap_or_default();
        if self.is_down.load(Ordering::SeqCst) {
            return (503, "down".into());
        }
        if sent != format!("Basic {}", STANDARD.encode("oauth:secret-of-oauth")) {
            // Some providers quote what they were sent.
            return (
                401,
                json!({"error": "invalid_client", "error_description": sent}).to_string(),
            );
        }
        if request.body != "grant_type=client_credentials&scope=commit" {
            return (400, json!({"error": "invalid_request"}).to_string());
        }
        let expiry = SystemTime::now() + lifetime;
        self.first_expiry.get_or_init(|| expiry);
        let answer =
            json!({"access_token": token(audience, expiry), "expires_in": lifetime.as_secs()});
        (200, answer.to_string())
    }
}

/// A signed token for the user `oauth`.
pub fn token(audience: &str, expiry: SystemTime) -> String {
    let seconds = |time: SystemTime| time.duration_since(UNIX_EPOCH).unwrap().as_secs();
    let claims = json!({
        "iss": "tests", "aud": audience, "sub": "oauth", "scope": "commit",
        "iat": seconds(SystemTime::now()), "exp": seconds(expiry),
    });
    let parts = [json!({"alg": "RS256", "kid": "test"}), claims];
    let signed = parts.map(|part| URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
    let key = PKey::private_key_from_pem(properties::content("token.key").as_bytes()).unwrap();
    let mut signer = Signer::new(MessageDigest::sha256(), &key).unwrap();
    let signature = URL_SAFE_NO_PAD.encode(signer.sign_oneshot_to_vec(signed.as_bytes()).unwrap());
    secrets::register(&signature);
    format!("{signed}.{signature}")
}

/// The URL of an endpoint that gives a token for each request that it `accepts`.
pub fn accepting(accepts: impl Fn(&Request) -> bool + Send + 'static) -> String {
    let server = http::serve("https", move |request| {
        if !accepts(request) {
            return (
                400,
                json!({"error": "invalid_grant", "error_description": request.body}).to_string(),
            );
        }
        let token = token("kafka", SystemTime::now() + Duration::from_secs(3600));
        (200, json!({"access_token": token}).to_string())
    });
    format!("{server}/token")
}

/// The header and claims of a current JWT that one of the stack's keys has signed.
pub fn verified(jwt: &str, key_file: &str) -> Option<[Value; 2]> {
    let (signed, signature) = jwt.rsplit_once('.')?;
    secrets::register(signature);
    let (header, claims) = signed.split_once('.')?;
    let json = |part| serde_json::from_slice::<Value>(&URL_SAFE_NO_PAD.decode(part).ok()?).ok();
    let (header, claims) = (json(header)?, json(claims)?);
    let mut signature = URL_SAFE_NO_PAD.decode(signature).ok()?;
    if header["alg"] == "ES256" {
        let [r, s] = [signature.get(..32)?, signature.get(32..)?]
            .map(|half| BigNum::from_slice(half).unwrap());
        signature = EcdsaSig::from_private_components(r, s).ok()?.to_der().ok()?;
    }
    let key = PKey::private_key_from_pem(properties::content(key_file).as_bytes()).unwrap();
    let is_signed = Verifier::new(MessageDigest::sha256(), &key)
        .ok()?
        .verify_oneshot(&signature, signed.as_bytes())
        .ok()?;
    let now = UNIX_EPOCH.elapsed().unwrap().as_secs();
    let is_current = (claims["iat"].as_u64()?..claims["exp"].as_u64()?).contains(&now);
    (is_signed && is_current).then_some([header, claims])
}

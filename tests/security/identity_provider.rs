//! An OIDC token endpoint, whose tokens the broker checks with Kafka's own validator.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use openssl::hash::MessageDigest;
use openssl::pkey::PKey;
use openssl::sign::Signer;
use serde_json::json;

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

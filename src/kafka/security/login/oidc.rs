//! OAUTHBEARER tokens from a token endpoint, or from the user.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use super::super::keys::{JAAS, Keys, Setting};
use super::grant::{Field, Grant};
use super::token::{self, Token};
use crate::clock::since_1970;
use crate::credentials::oauth;
use crate::credentials::renewal::{ASSUMED_LIFETIME, LONGEST_LIFETIME};
use crate::problem::Problem;
use crate::secret::Secret;

#[derive(Clone, Debug, PartialEq)]
pub struct Oidc {
    source: Source,
    /// The claim that names the user.
    pub user_claim: String,
    pub longest_lifetime: Duration,
    extensions: BTreeMap<String, String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Source {
    Endpoint(Grant),
    Given(Field),
}

impl Oidc {
    pub fn new(source: Source) -> Self {
        let (user_claim, extensions) = ("sub".into(), BTreeMap::new());
        Self { source, user_claim, longest_lifetime: LONGEST_LIFETIME, extensions }
    }

    /// Takes each JAAS option that starts with `prefix` as a SASL extension.
    pub fn take_extensions(&mut self, keys: &mut Keys, prefix: &str) -> Result<(), Problem> {
        let prefix = format!("{JAAS}{prefix}");
        for option in keys.take_all(|key| key.starts_with(&prefix)) {
            self.add_extension(&option, &option.key[prefix.len()..], option.text())?;
        }
        Ok(())
    }

    pub fn add_extension(
        &mut self,
        from: &Setting,
        name: &str,
        value: &str,
    ) -> Result<(), Problem> {
        let is_name =
            !name.is_empty() && name != "auth" && name.bytes().all(|b| b.is_ascii_alphabetic());
        if !is_name || value.is_empty() || !value.bytes().all(|b| matches!(b, b' '..=b'~')) {
            return Err(from.problem(
                "is not a valid SASL extension",
                "Give each a name of letters and an ASCII value",
            ));
        }
        self.extensions.insert(name.to_owned(), value.to_owned());
        Ok(())
    }

    pub fn place(&self) -> String {
        match &self.source {
            Source::Endpoint(grant) => grant.place(),
            Source::Given(Field::File(path)) => format!("the token file {}", path.display()),
            Source::Given(_) => "the configuration".into(),
        }
    }

    pub async fn fetch(&self) -> Result<Token, Problem> {
        let (value, lifetime) = match &self.source {
            Source::Endpoint(grant) => {
                grant.request().await.map(|issued| (issued.access_token, issued.lifetime))?
            }
            Source::Given(field) => (field.value()?, None),
        };
        self.token(value, lifetime, SystemTime::now())
            .map_err(|(what, next)| Problem::login(format!("{} {what}", self.place()), next))
    }

    /// The broker checks the token. Its claims are read only to time the renewal and name the user.
    /// An error is what the source did, and the next step.
    fn token(
        &self,
        value: Secret,
        lifetime: Option<Duration>,
        now: SystemTime,
    ) -> Result<Token, (&'static str, &'static str)> {
        if !oauth::is_token(value.expose()) {
            return Err(("gave something that is not a token", "Check that it is the right one"));
        }
        let claims = token::claims(&value);
        let left = oauth::seconds(&claims["exp"]).map(|exp| exp.saturating_sub(since_1970(now)));
        let lifetime = match (left, lifetime) {
            // This machine's clock is ahead of the issuer's.
            (Some(Duration::ZERO), Some(stated)) => stated,
            (Some(left), Some(stated)) => left.min(stated),
            (left, stated) => left.or(stated).unwrap_or(ASSUMED_LIFETIME),
        };
        if lifetime.is_zero() {
            let next = "Check what renews it, and this machine's clock";
            return Err(("gave a token that has expired", next));
        }
        Ok(Token {
            user: claims[&self.user_claim].as_str().map(str::to_owned),
            value,
            expires_at: now + lifetime.min(self.longest_lifetime),
            extensions: self.extensions.clone().into_iter().collect(),
        })
    }
}

#[cfg(test)]
mod tests {
    use base64::Engine;
    use base64::engine::general_purpose::URL_SAFE_NO_PAD;

    use super::*;

    fn lifetime(claims: &str, stated: Option<u64>) -> Result<u64, String> {
        let oidc = Oidc::new(Source::Given(Field::File("t".into())));
        let now = SystemTime::UNIX_EPOCH + Duration::from_secs(1000);
        let jwt = format!("e30.{}.c2ln", URL_SAFE_NO_PAD.encode(claims));
        let token = oidc
            .token(Secret::new(jwt), stated.map(Duration::from_secs), now)
            .map_err(|(what, _)| what.to_owned())?;
        Ok(token.expires_at.duration_since(now).unwrap().as_secs())
    }

    #[test]
    fn a_token_lasts_until_the_earlier_of_its_claim_and_the_stated_lifetime() {
        assert_eq!(lifetime(r#"{"exp":1060}"#, Some(90)), Ok(60));
        assert_eq!(lifetime(r#"{"exp":1060}"#, Some(30)), Ok(30));
        assert_eq!(lifetime(r#"{"exp":"1060"}"#, None), Ok(60));
        assert_eq!(lifetime("opaque", None), Ok(300));
        assert_eq!(lifetime(r#"{"exp":1e19}"#, None), Ok(86400));
    }

    #[test]
    fn an_expired_token_is_refused_unless_the_issuer_says_that_it_is_new() {
        assert_eq!(lifetime(r#"{"exp":900}"#, None), Err("gave a token that has expired".into()));
        assert_eq!(lifetime(r#"{"exp":900}"#, Some(30)), Ok(30));
    }
}

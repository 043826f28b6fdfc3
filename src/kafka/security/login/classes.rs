//! The Java classes that a client's file may name, because their work is done here.
//!
//! Each is given by the end of its full name. See `Setting::is_class`.

use super::super::keys::{Keys, Setting, short_class_name};
use crate::problem::Problem;

/// What a class asks for.
#[derive(Clone, Copy, PartialEq)]
pub enum Wish {
    /// The class does what its mechanism does anyway.
    Usual,
    JwtBearerGrant,
    MskIam,
    Strimzi,
    Google,
}

const MSK_HANDLER: (&str, Wish) = ("msk.auth.iam.IAMOAuthBearerLoginCallbackHandler", Wish::MskIam);

const CLASSES: [(&str, &[(&str, Wish)]); 5] = {
    use Wish::{Google, JwtBearerGrant, Strimzi, Usual};
    [
        (
            "sasl.login.callback.handler.class",
            &[
                ("kafka.common.security.oauthbearer.OAuthBearerLoginCallbackHandler", Usual),
                (
                    "kafka.common.security.oauthbearer.secured.OAuthBearerLoginCallbackHandler",
                    Usual,
                ),
                MSK_HANDLER,
                ("strimzi.kafka.oauth.client.JaasClientOauthLoginCallbackHandler", Strimzi),
                ("cloud.hosted.kafka.auth.GcpLoginCallbackHandler", Google),
            ],
        ),
        (
            "sasl.client.callback.handler.class",
            &[
                ("kafka.common.security.authenticator.SaslClientCallbackHandler", Usual),
                (
                    "kafka.common.security.oauthbearer.internals.OAuthBearerSaslClientCallbackHandler",
                    Usual,
                ),
                ("msk.auth.iam.IAMClientCallbackHandler", Usual),
                MSK_HANDLER,
            ],
        ),
        (
            "sasl.login.class",
            &[
                ("kafka.common.security.authenticator.DefaultLogin", Usual),
                ("kafka.common.security.kerberos.KerberosLogin", Usual),
                ("kafka.common.security.oauthbearer.internals.OAuthBearerRefreshingLogin", Usual),
            ],
        ),
        (
            "sasl.oauthbearer.jwt.retriever.class",
            &[
                ("kafka.common.security.oauthbearer.DefaultJwtRetriever", Usual),
                ("kafka.common.security.oauthbearer.ClientCredentialsJwtRetriever", Usual),
                ("kafka.common.security.oauthbearer.FileJwtRetriever", Usual),
                ("kafka.common.security.oauthbearer.JwtBearerJwtRetriever", JwtBearerGrant),
            ],
        ),
        (
            "sasl.oauthbearer.jwt.validator.class",
            &[
                ("kafka.common.security.oauthbearer.DefaultJwtValidator", Usual),
                ("kafka.common.security.oauthbearer.ClientJwtValidator", Usual),
            ],
        ),
    ]
};

/// The two modules for passwords are interchangeable in Java too.
const PASSWORDS: &[&str] = &["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"];

/// Login modules, with the mechanisms that each serves.
const MODULES: [(&str, &[&str]); 5] = [
    ("kafka.common.security.plain.PlainLoginModule", PASSWORDS),
    ("kafka.common.security.scram.ScramLoginModule", PASSWORDS),
    ("kafka.common.security.oauthbearer.OAuthBearerLoginModule", &["OAUTHBEARER"]),
    ("msk.auth.iam.IAMLoginModule", &["AWS_MSK_IAM"]),
    ("security.auth.module.Krb5LoginModule", &["GSSAPI"]),
];

/// Takes the keys that name classes, and gives the first wish that is not `Usual`.
pub fn take(keys: &mut Keys) -> Result<Wish, Problem> {
    let mut wishes = Vec::new();
    for (key, known) in CLASSES {
        let Some(class) = keys.take(key) else { continue };
        let found = known.iter().find(|(name, _)| class.is_class(name));
        wishes.push(found.ok_or_else(|| unknown(&class, known))?.1);
    }
    Ok(wishes.into_iter().find(|wish| *wish != Wish::Usual).unwrap_or(Wish::Usual))
}

fn unknown(class: &Setting, known: &[(&str, Wish)]) -> Problem {
    let mut names: Vec<_> = known.iter().map(|(name, _)| short_class_name(name)).collect();
    names.dedup();
    let what = if names.contains(&short_class_name(class.text())) {
        "names another vendor's Java code, which cannot run here and only shares the name of a known class"
    } else {
        "names Java code, which cannot run here"
    };
    let next = format!(
        "Log in another way, such as with a token that something else keeps in a file. The \
         classes understood are Kafka's, Amazon's, Strimzi's and Google's: {}",
        names.join(", ")
    );
    class.problem(what, next)
}

/// The short name of the login module that `module` names, and the mechanisms that it serves.
pub fn module(module: &Setting) -> Result<(&'static str, &'static [&'static str]), Problem> {
    let found = MODULES.iter().find(|(class, _)| module.is_class(class));
    found.map(|(class, serves)| (short_class_name(class), *serves)).ok_or_else(|| {
        module.problem(
            "names a login module that cannot run here",
            "Use Kafka's module for PLAIN, SCRAM or OAUTHBEARER, Amazon's IAMLoginModule or Java's Krb5LoginModule",
        )
    })
}

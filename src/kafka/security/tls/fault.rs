//! What can be wrong with a key store or a trust store.

#[derive(Debug, PartialEq)]
pub enum Fault {
    UnknownFormat,
    Damaged,
    StorePassword,
    KeyPassword,
    NoCertificate,
    NoKey,
    SeveralKeys,
}

impl Fault {
    /// What is wrong with the store, and the next step.
    pub fn explain(&self, password_key: &str) -> (&'static str, String) {
        let (what, next) = match self {
            Self::UnknownFormat => (
                "is not PEM, PKCS#12 or JKS",
                "Convert it: keytool -importkeystore -srckeystore OLD -destkeystore NEW -deststoretype PKCS12",
            ),
            Self::Damaged => ("is damaged or cut short", "Copy or export it again"),
            Self::StorePassword => {
                return (
                    "does not open with the password given",
                    format!("Correct {password_key}"),
                );
            }
            Self::KeyPassword => {
                ("holds a key that the password given does not decrypt", "Correct ssl.key.password")
            }
            Self::NoCertificate => ("holds no certificate", "Check that it is the right file"),
            Self::NoKey => ("holds no private key", "Check that it is not the trust store"),
            Self::SeveralKeys => (
                "holds several private keys",
                "Keep the client's alone: keytool -importkeystore -srckeystore OLD -srcalias NAME -destkeystore NEW",
            ),
        };
        (what, next.to_owned())
    }
}

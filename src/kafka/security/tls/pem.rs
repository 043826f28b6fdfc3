//! Reads PEM with or without line breaks, since a properties file drops those of a continued value.

use openssl::pkey::{PKey, Private};
use openssl::x509::X509;

use super::fault::Fault;

pub fn certificates(text: &str) -> Result<Vec<X509>, Fault> {
    blocks(text)?
        .iter()
        .filter(|(label, _)| label.ends_with("CERTIFICATE"))
        .map(|(_, block)| X509::from_pem(block.as_bytes()).map_err(|_| Fault::Damaged))
        .collect()
}

pub fn private_key(text: &str, password: Option<&str>) -> Result<PKey<Private>, Fault> {
    let mut keys = blocks(text)?;
    keys.retain(|(label, _)| label.ends_with("PRIVATE KEY"));
    let block = match keys.as_slice() {
        [] => return Err(Fault::NoKey),
        [(_, block)] => block,
        _ => return Err(Fault::SeveralKeys),
    };
    // With no password at all, OpenSSL would ask for one on the terminal.
    PKey::private_key_from_pem_passphrase(block.as_bytes(), password.unwrap_or("").as_bytes())
        .map_err(|_| if block.contains("ENCRYPTED") { Fault::KeyPassword } else { Fault::Damaged })
}

/// Each block's label, and the block laid out as OpenSSL wants it.
fn blocks(text: &str) -> Result<Vec<(&str, String)>, Fault> {
    text.split("-----BEGIN ").skip(1).map(|rest| block(rest).ok_or(Fault::Damaged)).collect()
}

fn block(after_begin: &str) -> Option<(&str, String)> {
    let (label, rest) = after_begin.split_once("-----")?;
    let (body, _) = rest.split_once("-----END ")?;
    // Only OpenSSL's older encrypted keys have headers, and their lines must stay as they are.
    let body = if body.contains(':') {
        body.trim().to_owned()
    } else {
        let letters: Vec<char> = body.chars().filter(|c| !c.is_whitespace()).collect();
        letters.chunks(64).map(String::from_iter).collect::<Vec<_>>().join("\n")
    };
    Some((label, format!("-----BEGIN {label}-----\n{body}\n-----END {label}-----\n")))
}

//! Takes secrets out of text that others wrote: librdkafka, a broker or a token endpoint.

use std::cmp::Reverse;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;

use crate::secret::Secret;
use crate::text::printable;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Redactor {
    /// Longest first, so that a secret that holds another goes whole.
    secrets: Vec<Secret>,
}

impl Redactor {
    pub fn add(&mut self, secret: &str) {
        if secret.is_empty() {
            return;
        }
        let in_a_form = url::form_urlencoded::byte_serialize(secret.as_bytes()).collect();
        self.secrets.extend(
            [secret.to_owned(), STANDARD_NO_PAD.encode(secret), in_a_form].map(Secret::new),
        );
        self.secrets.sort_by_key(|secret| Reverse(secret.expose().len()));
    }

    pub fn clean(&self, text: &str) -> String {
        let hide = |text: String, secret: &Secret| text.replace(secret.expose(), "[hidden]");
        printable(&self.secrets.iter().fold(text.to_owned(), hide))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_hidden_as_typed_in_base64_and_in_a_form() {
        let mut redactor = Redactor::default();
        redactor.add("s3 &t");
        redactor.add("s3 &t and more");
        redactor.add("");
        assert_eq!(
            redactor.clean("a s3 &t and more, b czMgJnQ=, c s3+%26t\n"),
            r"a [hidden], b [hidden]=, c [hidden]\n"
        );
    }
}

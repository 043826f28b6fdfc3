//! What every token login yields.

use std::time::SystemTime;

use crate::secret::Secret;

#[derive(Debug)]
pub struct Token {
    pub value: Secret,
    pub expires_at: SystemTime,
    /// The user that the broker will see, if the token says.
    pub user: Option<String>,
    /// SASL extensions, such as Confluent Cloud's `logicalCluster`.
    pub extensions: Vec<(String, String)>,
}

/// An error with its causes, since the outermost rarely says what happened.
pub fn with_causes(error: &dyn std::error::Error) -> String {
    let chain = std::iter::successors(Some(error), |error| error.source());
    chain.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}

//! What this module's unit tests share.

use std::collections::BTreeMap;

use proptest::test_runner::{Config, RngSeed};

use super::ClientSettings;
use crate::problem::Problem;
use crate::secret::Secret;

pub fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..Config::default() }
}

/// Settings from a properties file with this text, and from a table.
pub fn resolve(file: &str, table: &[(&str, &str)]) -> Result<ClientSettings, Problem> {
    let path = tempfile::NamedTempFile::new().unwrap().into_temp_path();
    std::fs::write(&path, file).unwrap();
    let table: BTreeMap<_, _> =
        table.iter().map(|(key, value)| ((*key).into(), Secret::new(*value))).collect();
    ClientSettings::resolve(Some("broker:9092"), Some(&path), &table)
}

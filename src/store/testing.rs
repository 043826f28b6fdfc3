//! What the unit tests of this module share.

use std::collections::BTreeMap;

use proptest::test_runner::{Config, RngSeed};
use serde_json::Value;

use super::{Location, Store, StoreSettings, Stores};

pub fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(4), failure_persistence: None, ..Config::default() }
}

pub fn at(text: &str) -> Location {
    Location::parse(text).unwrap()
}

pub fn folder(path: impl AsRef<std::path::Path>) -> Location {
    at(path.as_ref().to_str().unwrap())
}

pub fn table(keys: Value) -> StoreSettings {
    serde_json::from_value(keys).unwrap()
}

pub fn local_store() -> Store {
    Stores::new(&BTreeMap::new()).unwrap().open(&at("/"))
}

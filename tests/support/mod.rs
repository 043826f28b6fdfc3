//! What the suites share. Include it with `#[path = "../support/mod.rs"] mod support;`.

// Each suite is a crate of its own and uses only a part.
#![allow(dead_code)]

pub mod checkpoint;
pub mod daemon;
pub mod http;
pub mod kafka;
pub mod minio;
pub mod process;
pub mod proxy;
pub mod queries;
pub mod site;
pub mod spark;
pub mod stack;
pub mod wait;

use std::collections::BTreeMap;
use std::io::Write;
use std::sync::atomic::{AtomicU32, Ordering};

/// The next offset to read, by topic and partition.
pub type Offsets = BTreeMap<(String, i32), i64>;

/// One topic's offsets, for partitions 0, 1 and so on.
pub fn offsets(topic: &str, by_partition: &[i64]) -> Offsets {
    (0..)
        .zip(by_partition)
        .map(|(partition, &offset)| ((topic.to_owned(), partition), offset))
        .collect()
}

/// A name for a topic or group that no other test uses, even on a stack that is kept between runs.
pub fn unique(prefix: &str) -> String {
    static COUNT: AtomicU32 = AtomicU32::new(0);
    format!("{prefix}-{}-{:03}", std::process::id(), COUNT.fetch_add(1, Ordering::Relaxed))
}

/// Prints a measurement even when the test passes.
pub fn report(line: &str) {
    // The harness captures `eprintln!`, but not this.
    std::io::stderr().write_all(format!("    {line}\n").as_bytes()).unwrap();
}

//! The status page in Chromium.

mod content;
mod crowd;
mod navigation;

const NAMES: &str = ".name";

/// A selector for the row of one query, followed by `within`.
fn row(name: &str, within: &str) -> String {
    format!("tbody:has(.name[value='{name}']) {within}")
}

//! What the names of folders say: releases, backups, and the checkpoints of pipelines.
//!
//! Declarative Pipelines write `_checkpoints/CATALOG/DB/TABLE/FLOW/N`, and Lakeflow writes
//! `TABLE/_dlt_metadata/checkpoints/FLOW/N`. A full refresh adds the generation N + 1.

pub const DECLARATIVE: &str = "_checkpoints";
pub const LAKEFLOW: &str = "_dlt_metadata";

/// `names` is a checkpoint's whole path. `None` outside a pipeline, where a number may be a shard.
pub fn pipeline_generation(names: &[String]) -> Option<u64> {
    let (generation, above) = names.split_last()?;
    let above: Vec<_> = above.iter().map(String::as_str).collect();
    let is_pipeline = match above[..] {
        [.., DECLARATIVE, _, _, _, _] | [.., LAKEFLOW, "checkpoints", _] => true,
        // A sink's name has fewer parts than a table's.
        [.., DECLARATIVE, sink, flow] | [.., DECLARATIVE, _, sink, flow] => sink == flow,
        _ => false,
    };
    generation.parse().ok().filter(|_| is_pipeline)
}

/// Whether a pipeline may have made this folder on its way to a checkpoint.
pub fn may_be_pipeline_folder(names: &[String]) -> bool {
    let is_within = |top, levels| names.iter().rev().take(levels).any(|name| name == top);
    is_within(DECLARATIVE, 6) || is_within(LAKEFLOW, 4)
}

/// A version such as `v7` or `v1.2.0`, or the UUID that Spark gives an unnamed query's folder.
pub fn is_release_folder(name: &str) -> bool {
    let digits = name.strip_prefix('v').unwrap_or_default();
    digits.starts_with(|c: char| c.is_ascii_digit())
        && digits.chars().all(|c| c.is_ascii_digit() || c == '.')
        || is_uuid(name)
}

pub fn is_uuid(name: &str) -> bool {
    name.split('-').map(str::len).eq([8, 4, 4, 4, 12])
        && name.chars().all(|c| c == '-' || c.is_ascii_hexdigit())
}

/// `orders` for `orders.old` or `orders_bak_20260101`.
pub fn without_backup_suffix(name: &str) -> &str {
    let undated = name.trim_end_matches(|c: char| c.is_ascii_digit() || "._-".contains(c));
    let stem = |word| undated.strip_suffix(word)?.strip_suffix(['.', '_', '-']);
    ["old", "bak", "backup", "orig", "copy"].into_iter().find_map(stem).unwrap_or(name)
}

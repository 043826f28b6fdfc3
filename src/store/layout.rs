//! The folders in which pipelines keep their checkpoints.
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

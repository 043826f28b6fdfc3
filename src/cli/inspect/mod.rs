//! `inspect`: what a checkpoint says, and where a new one should start.

mod history;
mod starting_offsets;

use std::collections::BTreeSet;
use std::process::ExitCode;

use clap::{Args, ValueEnum};
use serde_json::{Value, json};
use tracing::{error, warn};

use self::history::History;
use self::starting_offsets::{StartingOffsets, Strategy};
use super::flags::ClusterFlags;
use super::names;
use super::output::{self, NONE, or};
use crate::checkpoint::{Batch, Checkpoint, Reader, Selection, Source, SourceOffset};
use crate::clock;
use crate::config::{self, Flags};
use crate::job::Progress;
use crate::offsets::by_topic;
use crate::problem::{Problem, Reason};
use crate::report::Millis;
use crate::store::Location;

const NOT_CHECKED: &str = "Kafka was not asked, so two things are not checked: whether a topic has gained \
    partitions, which Spark demands in startingOffsets, and whether Kafka has deleted these offsets. \
    Give --bootstrap-server or --cluster to check both";

#[derive(Args)]
pub struct Arguments {
    /// The job's checkpointLocation
    ///
    /// With --config, the name of a query, a job or a group works too.
    checkpoint: String,
    /// Show this batch in place of the newest
    #[arg(long, value_name = "N", env = "SPARK_OFFSET_SYNC_BATCH")]
    batch: Option<u64>,
    /// Show only this source: its name, or its place from 0
    #[arg(long, value_name = "N|NAME", env = "SPARK_OFFSET_SYNC_SOURCE")]
    source: Option<String>,
    /// Show the last 100 batches: when each started, how long it took and how much it read
    #[arg(long, env = "SPARK_OFFSET_SYNC_HISTORY")]
    history: bool,
    #[arg(long, default_value = "table", env = "SPARK_OFFSET_SYNC_FORMAT")]
    format: Format,
    #[command(flatten)]
    cluster: ClusterFlags,
    /// For starting-offsets: how the job chooses its partitions [default: told from the logs]
    #[arg(long, env = "SPARK_OFFSET_SYNC_STRATEGY")]
    strategy: Option<Strategy>,
    /// For starting-offsets: start at the log start where Kafka has deleted the job's offset
    #[arg(long, env = "SPARK_OFFSET_SYNC_SKIP_DELETED")]
    skip_deleted: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    /// For people
    Table,
    /// For programs
    Json,
    /// For Spark's startingOffsets option. Only this format asks Kafka, if a cluster is given
    StartingOffsets,
}

pub async fn run(arguments: Arguments) -> Result<ExitCode, Problem> {
    let flags = Flags::from(arguments.cluster);
    let stores = config::load_stores(&flags)?;
    let location = names::locate(&arguments.checkpoint, &flags, &stores).await?;
    let reader = Reader::new(stores.open(&location), location.clone());
    let mut checkpoint = match arguments.batch {
        Some(id) => reader.read_batch(id).await?,
        None => reader.read().await?,
    };
    let finished_at = checkpoint.finished_at(clock::wall());
    checkpoint.finished.iter_mut().for_each(|batch| batch.finished_at = finished_at);
    if let Some(name) = &arguments.source {
        keep_source(&mut checkpoint, name).map_err(|problem| problem.within(&location))?;
    }
    checkpoint.flaw.iter().for_each(|flaw| warn!(reason = flaw.reason.as_str(), "{flaw}"));
    let history = match arguments.history {
        true => Some(History::read(&reader, &checkpoint, arguments.source).await?),
        false => None,
    };
    match arguments.format {
        Format::Table => output::print(&table(&location, &checkpoint, history)),
        Format::Json => {
            let mut json = to_json(&location, &checkpoint);
            history.into_iter().for_each(|history| json["history"] = history.to_json());
            output::print(&format!("{json:#}"));
        }
        Format::StartingOffsets => {
            let mut starts = starting_offsets(&checkpoint, arguments.batch)
                .map_err(|problem| problem.within(&location))?;
            if names_cluster(&flags) {
                let settings = config::load_cluster(&flags)?;
                starts
                    .compare_with_kafka(&settings, arguments.strategy, arguments.skip_deleted)
                    .await?;
            } else {
                starts.notes.push(NOT_CHECKED.into());
            }
            starts.notes.iter().for_each(|note| warn!("{note}"));
            starts
                .faults
                .iter()
                .for_each(|fault| error!(reason = fault.reason.as_str(), "{fault}"));
            output::print(&starts.to_json());
            if !starts.faults.is_empty() {
                return Ok(ExitCode::FAILURE);
            }
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// `--config` alone does not, since it may be there only for the store.
fn names_cluster(flags: &Flags) -> bool {
    flags.bootstrap_server.is_some() || flags.cluster.is_some() || flags.command_config.is_some()
}

fn planned_sources(checkpoint: &Checkpoint) -> &[Source] {
    checkpoint.planned.as_deref().map_or(&[], |batch| &batch.sources)
}

fn source_names(checkpoint: &Checkpoint) -> Vec<&str> {
    let mut seen = BTreeSet::new();
    let all = checkpoint.position().iter().chain(planned_sources(checkpoint));
    all.map(|source| source.name.as_str()).filter(|name| seen.insert(*name)).collect()
}

fn keep_source(checkpoint: &mut Checkpoint, name: &str) -> Result<(), Problem> {
    let names = source_names(checkpoint);
    if !names.contains(&name) {
        let next = if names.is_empty() {
            "It has none yet".into()
        } else {
            format!("Choose one of: {}", names.join(", "))
        };
        let what = format!("there is no source {name}");
        return Err(Problem::new(Reason::CheckpointInvalid, what, next));
    }
    let batches = checkpoint.finished.iter_mut().chain(checkpoint.planned.as_deref_mut());
    for sources in batches.map(|batch| &mut batch.sources).chain([&mut checkpoint.initial]) {
        sources.retain(|source| source.name == name);
    }
    checkpoint.omissions.retain(|omission| omission.source.name == name);
    Ok(())
}

fn starting_offsets(
    checkpoint: &Checkpoint,
    asked_for: Option<u64>,
) -> Result<StartingOffsets, Problem> {
    let refuse = |what: &str, next: &str| Err(Problem::new(Reason::CheckpointInvalid, what, next));
    if let (Some(id), None) = (asked_for, &checkpoint.finished) {
        return refuse(
            &format!(
                "batch {id} is not finished, so a job that starts at its end would skip records"
            ),
            "Choose a finished batch, or see this one's offsets with --format json",
        );
    }
    let now = clock::wall();
    let progress = Progress::new(checkpoint, &Selection::default(), now);
    let lowest = progress.position.offsets.clone();
    let Some(mut starts) = StartingOffsets::new(progress, now) else {
        return refuse(
            "there are no Kafka offsets",
            "See what the sources are with --format table",
        );
    };
    let sources = checkpoint.position().iter().filter(|it| it.offset.kafka().is_some());
    let names = Vec::from_iter(sources.clone().map(|source| &*source.name));
    let choose = format!("Choose one with --source: {}", names.join(", "));
    let mut all = sources.filter_map(|source| source.offset.kafka()).flatten();
    if let Some((partition, offset)) = all.find(|(it, offset)| lowest[*it] != **offset) {
        let what = format!(
            "its sources stand at {} and at {offset} on {partition}, so no one startingOffsets fits them all",
            lowest[partition]
        );
        return refuse(&what, &choose);
    }
    starts.notes.extend((names.len() > 1).then(|| format!(
        "this merges {} Kafka sources, but Spark takes startingOffsets for each on its own. {choose}",
        names.len()
    )));
    Ok(starts)
}

fn to_json(location: &Location, checkpoint: &Checkpoint) -> Value {
    let sources = |sources: &[Source]| -> Value {
        let source = |Source { name, offset }: &Source| {
            let kind: &str = offset.into();
            json!({"name": name, "kind": kind, "offsets": offset.kafka().map(by_topic)})
        };
        sources.iter().map(source).collect()
    };
    let batch = |batch: &Batch| {
        json!({
            "id": batch.id,
            "planned_at": Millis::from(batch.planned_at),
            "finished_at": batch.finished_at.map(Millis::from),
            "sources": sources(&batch.sources),
        })
    };
    json!({
        "checkpoint": location.to_string(),
        "query_id": checkpoint.query_id,
        "last_batch": checkpoint.finished.as_ref().map(batch),
        "planned_batch": checkpoint.planned.as_deref().map(batch),
        "initial_sources": sources(&checkpoint.initial),
        "offsets": by_topic(&Selection::default().merge(checkpoint.position())),
    })
}

fn table(location: &Location, checkpoint: &Checkpoint, history: Option<History>) -> String {
    let batch = |Batch { id, planned_at, finished_at, .. }: &Batch| {
        let finished = finished_at.map(|time| format!(", finished {}", Millis::from(time)));
        format!("{id}, planned {}{}", Millis::from(*planned_at), finished.unwrap_or_default())
    };
    let facts = [
        ("checkpoint", location.to_string()),
        ("query id", or("unknown", checkpoint.query_id.as_ref())),
        ("last batch", or("none", checkpoint.finished.as_ref().map(batch))),
        ("planned batch", or("none", checkpoint.planned.as_deref().map(batch))),
    ];
    let facts = facts.into_iter().chain(history.iter().flat_map(History::summary));
    let facts = Vec::from_iter(facts.map(|(label, value)| vec![label.into(), value]));
    let rest = history.map(|history| history.table()).or_else(|| offsets_table(checkpoint));
    output::table(&facts, &[]) + &rest.map(|rest| format!("\n\n{rest}")).unwrap_or_default()
}

/// `None` while there are no sources.
fn offsets_table(checkpoint: &Checkpoint) -> Option<String> {
    let done = if checkpoint.finished.is_some() { "FINISHED" } else { "INITIAL" };
    let mut rows =
        vec![["SOURCE", "TOPIC", "PARTITION", done, "PLANNED"].map(String::from).to_vec()];
    for name in source_names(checkpoint) {
        let offsets = [checkpoint.position(), planned_sources(checkpoint)].map(|sources| {
            sources.iter().find(|source| source.name == name).map(|source| &source.offset)
        });
        let kafka = offsets.map(|offset| offset.and_then(SourceOffset::kafka));
        let partitions: BTreeSet<_> =
            kafka.iter().flatten().flat_map(|offsets| offsets.keys()).collect();
        if partitions.is_empty() {
            let is_other = offsets.contains(&Some(&SourceOffset::Other));
            rows.push(vec![
                name.into(),
                if is_other { "(not Kafka)" } else { "(no offset yet)" }.into(),
            ]);
        }
        for partition in partitions {
            let [done, planned] = kafka.map(|it| or(NONE, it.and_then(|it| it.get(partition))));
            let (topic, index) = (partition.topic.to_string(), partition.index.to_string());
            rows.push(vec![name.into(), topic, index, done, planned]);
        }
    }
    (rows.len() > 1).then(|| output::table(&rows, &[2, 3, 4]))
}

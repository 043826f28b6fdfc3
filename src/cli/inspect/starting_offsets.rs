//! Spark's `startingOffsets` for a new checkpoint that takes over where this one ends.
//!
//! Spark refuses the option unless it names exactly the partitions that the job reads.

use std::collections::BTreeSet;
use std::num::NonZeroU8;
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use clap::ValueEnum;
use tokio::time::Instant;

use crate::clock::between;
use crate::job::{Progress, beyond_the_last, finished_offsets};
use crate::kafka::security::ClientSettings;
use crate::kafka::{Cluster, Logs, Question, Sampler};
use crate::offsets::{Offsets, Partition, by_topic};
use crate::problem::{Problem, Reason};
use crate::text::few;

/// Spark's word for wherever the log starts.
const LOG_START: i64 = -2;

/// How the job chooses its partitions, which a checkpoint does not record.
#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Strategy {
    /// It reads every partition of its topics, as under subscribe or subscribePattern
    Subscribe,
    /// It reads only the partitions that its checkpoint names
    Assign,
}

pub struct StartingOffsets {
    progress: Progress,
    offsets: Offsets,
    /// What the user should know before using the offsets.
    pub notes: Vec<String>,
    /// Why a job would fail on them, or lose records.
    pub faults: Vec<Problem>,
}

impl StartingOffsets {
    /// As far as the checkpoint alone tells. `None` if it has no Kafka offsets.
    pub fn new(progress: Progress, now: SystemTime) -> Option<Self> {
        let mut offsets = finished_offsets(&progress, now);
        let kept = few(offsets.keys().filter(|it| !progress.position.offsets.contains_key(it)));
        let notes = (!kept.is_empty()).then(|| format!(
            "the last finished batch leaves out {kept}, for which an earlier batch is used. Take out any partition that the job no longer reads"
        ));
        for (partition, start) in &progress.first_reads {
            offsets.entry(partition.clone()).or_insert(start.unwrap_or(LOG_START));
        }
        // Before the first batch has finished, it may already name more than the initial offsets.
        let topics: BTreeSet<_> = offsets.keys().map(|it| it.topic.clone()).collect();
        for partition in progress.planned_offsets.keys().filter(|it| topics.contains(&it.topic)) {
            offsets.entry(partition.clone()).or_insert(LOG_START);
        }
        let notes = notes.into_iter().collect();
        (!offsets.is_empty()).then_some(Self { progress, offsets, notes, faults: Vec::new() })
    }

    pub fn to_json(&self) -> String {
        serde_json::to_string(&by_topic(&self.offsets)).expect("numbers and strings serialize")
    }

    /// Adds the partitions that the job would take up, and holds each offset against its log.
    pub async fn compare_with_kafka(
        &mut self,
        settings: &ClientSettings,
        strategy: Option<Strategy>,
        skips_deleted: bool,
    ) -> Result<(), Problem> {
        let cluster = Cluster::new(settings, env!("CARGO_PKG_NAME"), NonZeroU8::MIN)?;
        cluster.reach().await?;
        let sampler = Sampler::new(Arc::new(cluster));
        let _sampling = crate::panics::spawn_vital(sampler.clone().run());
        let (mut logs, asked_at) = (Logs::new(sampler, true), Instant::now());
        logs.follow(&self.offsets).await;
        logs.refresh(asked_at).await;

        self.check_bounds(&logs, skips_deleted)?;
        let unnamed = self.unnamed_partitions(&logs);
        let taken_up = match strategy {
            Some(Strategy::Subscribe) => unnamed.clone(),
            Some(Strategy::Assign) => return Ok(()),
            None => self.partitions_that_look_added(&logs).await?,
        };
        self.offsets.extend(taken_up.iter().map(|partition| (partition.clone(), LOG_START)));
        self.note_about(&taken_up, |list| format!(
            "no batch names {list} yet, so the job would start there at the log start, which is -2. If the job uses assign, give --strategy assign"
        ));
        let is_trimmed = |partition: &&Partition| logs.start(partition) > Some(0);
        self.note_about(taken_up.iter().filter(is_trimmed), |list| {
            format!("Kafka has already deleted the first records of {list}")
        });
        self.note_about(unnamed.difference(&taken_up), |list| format!(
            "left out {list}, which the job has passed over as if it used assign. If it uses subscribe, Spark demands every partition: give --strategy subscribe"
        ));
        Ok(())
    }

    fn check_bounds(&mut self, logs: &Logs, skips_deleted: bool) -> Result<(), Problem> {
        let (mut absent, mut past_end, mut gaps) = (Vec::new(), Vec::new(), Vec::new());
        for (partition, offset) in self.offsets.iter_mut() {
            if logs.is_absent(partition) {
                absent.push(partition);
                continue;
            }
            let (start, end) = bounds(logs, partition)?;
            if *offset > end {
                past_end.push(partition);
            } else if (0..start).contains(offset) {
                gaps.push(format!("{partition} offsets {offset} to {}", start - 1));
                *offset = if skips_deleted { LOG_START } else { *offset };
            }
        }
        let next = "Check that this is the job's cluster, and whether the topic was recreated";
        if !absent.is_empty() {
            let what = format!("the cluster lacks {}", few(absent));
            self.faults.push(Problem::new(Reason::TopicMissing, what, next));
        }
        if !past_end.is_empty() {
            let what = format!("the job's offsets lie past the log end of {}", few(past_end));
            self.faults.push(Problem::new(Reason::PastLogEnd, what, next));
        }
        if !gaps.is_empty() {
            let what = format!("Kafka has deleted what the job had not finished: {}", few(gaps));
            if skips_deleted {
                self.notes.push(format!("{what}. Those partitions start at -2, the log start"));
            } else {
                let next = "A job with failOnDataLoss=true fails on these offsets. To go on with what is left, give --skip-deleted";
                self.faults.push(Problem::new(Reason::RecordsLost, what, next));
            }
        }
        Ok(())
    }

    /// The other partitions of the job's topics.
    fn unnamed_partitions(&self, logs: &Logs) -> BTreeSet<Partition> {
        let all = by_topic(&self.offsets).into_keys().flat_map(|topic| {
            let indexes = 0..logs.partition_count(topic).unwrap_or_default();
            indexes.map(move |index| Partition::new(topic, index))
        });
        all.filter(|partition| !self.offsets.contains_key(partition)).collect()
    }

    /// The rule for lag, except that an empty or trimmed partition counts too, since Spark demands
    /// it all the same. Only a record that is older than the newest batch speaks against one.
    async fn partitions_that_look_added(
        &self,
        logs: &Logs,
    ) -> Result<BTreeSet<Partition>, Problem> {
        let newest_batch = between(UNIX_EPOCH, self.progress.last_active.unwrap_or(UNIX_EPOCH));
        let question = Question::From(newest_batch.as_millis().try_into().unwrap_or(i64::MAX));
        let candidates = beyond_the_last(&self.offsets, &Offsets::default(), logs);
        let answers = logs.look_up(candidates.iter().map(|it| (it.clone(), question)).collect());
        let (answers, mut added) = (answers.await, BTreeSet::new());
        for partition in candidates {
            let (start, end) = bounds(logs, &partition)?;
            let first_newer = answers.get(&(partition.clone(), question));
            if start == end || first_newer.ok_or_else(|| no_answer(&partition))?.offset == start {
                added.insert(partition);
            }
        }
        Ok(added)
    }

    fn note_about<'a>(
        &mut self,
        partitions: impl IntoIterator<Item = &'a Partition>,
        word: impl Fn(String) -> String,
    ) {
        self.notes.extend(Some(few(partitions)).filter(|list| !list.is_empty()).map(word));
    }
}

/// Where a log starts and ends.
fn bounds(logs: &Logs, partition: &Partition) -> Result<(i64, i64), Problem> {
    let bounds = logs.start(partition).zip(logs.end(partition).map(|end| end.offset));
    bounds.ok_or_else(|| logs.why_no_end(partition).unwrap_or_else(|| no_answer(partition)))
}

fn no_answer(partition: &Partition) -> Problem {
    Problem::new(
        Reason::KafkaUnavailable,
        format!("the leader of {partition} did not answer in time"),
        "Check that every broker is up, and try again",
    )
}

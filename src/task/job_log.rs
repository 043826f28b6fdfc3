//! Tells the log what has changed between two verdicts.

use std::ops::Range;

use tracing::{info, warn};

use crate::clock::{self, length_of, seconds};
use crate::job::{Diagnosis, NoOffsets, Progress, Verdict, spell_range};
use crate::offsets::{Partition, by_topic};
use crate::problem::Reason;
use crate::text::{duration, timestamp};

pub fn reading(before: Option<&Progress>, progress: &Progress, is_dry_run: bool) {
    let position = &progress.position;
    match progress.no_offsets {
        Some(why) if before.is_some_and(|before| before.no_offsets == Some(why)) => {}
        Some(why @ NoOffsets::FilteredOut) => warn!("{}", why.explanation()),
        Some(why) => info!("{}", why.explanation()),
        None if is_dry_run && before.is_none_or(|it| it.position != *position) => {
            let offsets = serde_json::json!(by_topic(&position.offsets));
            info!(batch = position.batch, %offsets, "dry run: would commit");
        }
        None => {}
    }
}

pub fn verdict(before: &Verdict, verdict: &Verdict) {
    match (before.diagnosis.as_deref(), verdict.diagnosis.as_deref()) {
        (None, Some(it @ Diagnosis { cause, tentative, .. })) => {
            warn!(cause, tentative, "the job is stalled: {it}")
        }
        (Some(was), Some(it)) if was.tentative && !it.tentative => {
            warn!(cause = it.cause, "the stall is no longer tentative: {it}")
        }
        (Some(_), None) => {
            let stopped_at =
                before.batches.last().map(|batch| batch.finished_at()).or(before.waiting_since);
            info!(
                batch = verdict.position.batch,
                stopped_at = stopped_at.map(|time| tracing::field::display(timestamp(time))),
                stopped_for =
                    stopped_at.map(|time| duration(length_of(seconds(clock::wall()) - time))),
                backlog = before.lag(),
                "the job is no longer stalled"
            );
        }
        _ => {}
    }

    // A range grows for as long as the job stands still, so it is told again once it is final.
    let reason = Reason::RecordsLost.as_str();
    let is_new = |(partition, range): &(&Partition, &Range<i64>)| {
        before.lost.get(*partition).is_none_or(|known| known.start != range.start)
    };
    let is_passed =
        |(it, range): &(&Partition, &Range<i64>)| verdict.waits_from.get(*it) > Some(&range.start);
    for (partition, range) in before.lost.iter().filter(is_passed) {
        warn!(reason, "the job has gone on, and never finished {}", spell_range(partition, range));
    }
    for (partition, range) in verdict.lost.iter().filter(is_new) {
        warn!(reason, "Kafka has deleted unfinished records: {}", spell_range(partition, range));
    }
    if let Some(skip) = verdict.skip.as_ref().filter(|_| before.skip != verdict.skip) {
        let (reason, certain) = (Reason::RecordsSkipped.as_str(), skip.summary.is_certain);
        for (partition, range) in &skip.ranges {
            warn!(reason, certain, "the job has skipped {}", spell_range(partition, range));
        }
    }
}

//! Gathers what the judge needs: the checkpoint's progress, the logs, and the brokers' answers.

use std::collections::{BTreeSet, HashMap};
use std::future::poll_fn;
use std::task::{Poll, ready};
use std::time::Duration;

use futures::FutureExt;
use tokio::time::{Instant, sleep, timeout_at};
use tokio_util::task::AbortOnDropHandle;

use super::assignment::Assignment;
use super::source::{Reading, Source};
use crate::clock::{self, seconds};
use crate::group::{Urge, Writer};
use crate::job::{Health, Judge, Probe, Snapshot, Verdict};
use crate::kafka::{Answer, Asked, Logs};
use crate::panics::spawn_vital;
use crate::problem::Problem;
use crate::rare::Rare;

/// A lookup by time can take half a minute, and must not hold up a group's first commit that long.
const FIRST_LOOKUP_PATIENCE: Duration = Duration::from_secs(1);

type Lookup = AbortOnDropHandle<(BTreeSet<Asked>, HashMap<Asked, Answer>)>;

pub struct Observer {
    pub source: Source,
    pub logs: Logs,
    pub judge: Judge,
    probe: Rare<Probe>,
    lookup: Option<Lookup>,
    /// The logs' version as of the last verdict.
    pub logs_version: u64,
}

impl Observer {
    pub fn new(source: Source, logs: Logs) -> Self {
        let (judge, probe) = Default::default();
        Self { source, logs, judge, probe, lookup: None, logs_version: 0 }
    }

    pub fn is_asking(&self) -> bool {
        self.lookup.is_some()
    }

    pub async fn judge(
        &mut self,
        reading: &Reading,
        Assignment { rules, role, .. }: &Assignment,
        urge: Urge,
        writer: &mut Writer,
        is_first: bool,
    ) -> Result<Verdict, Problem> {
        let (progress, now) = (&reading.progress, seconds(clock::wall()));
        if self.judge.wants_history(progress, now) {
            let history = self.source.history(progress).await?;
            self.judge.learn(&history, progress, reading.at);
            writer.offer_history(&history);
        }
        if self.judge.wants_start(progress, now) {
            self.judge.note_start(&self.source.start(progress).await?, progress);
        }
        // One that is only watched keeps up with its batches, and asks the brokers nothing.
        if role.duty.is_judging() {
            self.logs.follow(&progress.named_offsets()).await;
        }
        // There will be no later round to judge the offsets by a later sample.
        if urge == Urge::Now {
            self.logs.refresh(reading.at).await;
        }
        let patience = Instant::now() + FIRST_LOOKUP_PATIENCE;
        loop {
            self.logs_version = self.logs.version();
            let snapshot = Snapshot {
                now: clock::now(),
                progress,
                read_from: reading.began_at,
                read_at: reading.at,
                logs: &self.logs,
                rules,
            };
            let verdict = self.judge.judge(&snapshot, &mut self.probe);
            self.probe.shrink();
            if self.probe.open.is_empty() || urge == Urge::IfNew || !role.duty.is_judging() {
                return Ok(verdict);
            }
            self.lookup.get_or_insert_with(|| {
                let (logs, questions) = (self.logs.clone(), self.probe.open.clone());
                let ask = async move { (questions.clone(), logs.look_up(questions).await) };
                spawn_vital(ask)
            });
            // Otherwise the answers bring a round of their own, so that they delay no new batch.
            if urge == Urge::Now {
                answered(&mut self.lookup, &mut self.probe).await;
            } else if !is_first
                || verdict.health != Health::Unknown
                || timeout_at(patience, answered(&mut self.lookup, &mut self.probe)).await.is_err()
            {
                return Ok(verdict);
            }
        }
    }

    /// Ends when there is a reason to look before the timer says so.
    pub async fn news(
        &mut self,
        wants_hints: bool,
        waits_for_records: bool,
        stagger: impl Fn() -> Duration,
    ) {
        tokio::select! {
            biased;
            () = self.source.hinted(), if wants_hints => {}
            () = self.logs.changed_since(self.logs_version).then(|_| Box::pin(sleep(stagger()))),
                if waits_for_records => {}
            () = answered(&mut self.lookup, &mut self.probe) => {}
        }
    }
}

/// Never returns while no lookup is under way.
fn answered(lookup: &mut Option<Lookup>, probe: &mut Rare<Probe>) -> impl Future<Output = ()> {
    poll_fn(|context| {
        let Some(running) = lookup else { return Poll::Pending };
        let (asked, found) = ready!(running.poll_unpin(context)).unwrap_or_default();
        *lookup = None;
        probe.hear(seconds(clock::wall()), asked, &found);
        Poll::Ready(())
    })
}

//! Runs one arbiter for each contested group, so that a store or cluster that hangs holds up no other.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use tokio::sync::{mpsc, watch};
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;
use tracing::{Instrument, Span, error_span};

use super::arbiter::{Arbiter, Ruling};
use super::desired::{Bystander, CLASH_ADVICE, Desired};
use super::found::Found;
use super::plan::{ClaimKey, Plan};
use super::services::Services;
use crate::clock;
use crate::clock::between;
use crate::group::Mode;
use crate::panics::end_process_on_panic;
use crate::task::{Assignment, Gate, StoreGate};
use crate::text::printable;

const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
/// A job that waits for a cluster should start soon after that is back.
const LONGEST_PAUSE_IN_OUTAGE: Duration = Duration::from_secs(15);

type Input = (Vec<Found>, Arc<Services>);

pub struct Arbiters {
    mode: Mode,
    running: BTreeMap<ClaimKey, Running>,
    gate: Gate,
    news: (mpsc::Sender<()>, mpsc::Receiver<()>),
}

struct Running {
    input: watch::Sender<Input>,
    ruling: watch::Receiver<Ruling>,
    _task: AbortOnDropHandle<()>,
}

impl Arbiters {
    pub fn new(mode: Mode) -> Self {
        Self {
            mode,
            running: BTreeMap::new(),
            gate: StoreGate::default().for_root(),
            news: mpsc::channel(1),
        }
    }

    /// Rules on every claim once, and waits for it.
    pub async fn settle_once(
        self,
        Plan { mut settled, claims, .. }: Plan,
        services: &Services,
    ) -> Desired {
        let rulings = claims.iter().map(async |(key, claim)| {
            let mut arbiter = Arbiter::new(self.mode, Ruling::default());
            self.gate.pass(|| arbiter.rule(claim, services).instrument(span(key))).await;
            arbiter.ruling
        });
        for (claim, ruling) in claims.values().zip(join_all(rulings).await) {
            apply(&ruling, claim, &mut settled);
        }
        settled
    }

    /// Goes by the rulings so far. A group that is `running` stays as it is until its first ruling.
    pub fn settle<'a>(
        &mut self,
        Plan { mut settled, claims, .. }: Plan,
        services: &Arc<Services>,
        running: impl Iterator<Item = &'a Arc<Assignment>>,
    ) -> Desired {
        self.running.retain(|key, _| claims.contains_key(key));
        let has_new = claims.len() > self.running.len();
        let incumbents: HashMap<_, _> =
            running.filter(|_| has_new).map(|it| ((it.group(), &it.rules.clusters), it)).collect();
        for (key, claim) in claims {
            if !self.running.contains_key(&key) {
                let incumbent = incumbents.get(&(&*key.0, &key.1)).filter(|_| key.1.len() == 1);
                let ruling = Ruling {
                    holder: incumbent.and_then(|it| it.location().cloned()),
                    ..Ruling::default()
                };
                let started = self.start(&key, (claim.clone(), services.clone()), ruling);
                self.running.insert(key.clone(), started);
            }
            let Running { input, ruling, .. } = &self.running[&key];
            apply(&ruling.borrow(), &claim, &mut settled);
            input.send_if_modified(|input| {
                let is_news = input.0 != claim || !Arc::ptr_eq(&input.1, services);
                *input = (claim, services.clone());
                is_news
            });
        }
        settled
    }

    pub async fn changed(&mut self) {
        self.news.1.recv().await;
    }

    fn start(&self, key: &ClaimKey, input: Input, ruling: Ruling) -> Running {
        let ((input, inputs), (rulings, ruling)) = (watch::channel(input), watch::channel(ruling));
        let arbiter = Arbiter::new(self.mode, ruling.borrow().clone());
        let work = keep_ruling(arbiter, inputs, rulings, self.news.0.clone(), self.gate.clone());
        let task = tokio::spawn(end_process_on_panic(work).instrument(span(key)));
        Running { input, ruling, _task: AbortOnDropHandle::new(task) }
    }
}

async fn keep_ruling(
    mut arbiter: Arbiter,
    mut inputs: watch::Receiver<Input>,
    rulings: watch::Sender<Ruling>,
    news: mpsc::Sender<()>,
    gate: Gate,
) {
    let mut undecided_pause = SHORTEST_PAUSE;
    loop {
        let (claim, services) = inputs.borrow_and_update().clone();
        gate.pass(|| arbiter.rule(&claim, &services)).await;
        if rulings.send_replace(arbiter.ruling.clone()) != arbiter.ruling {
            let _ = news.try_send(());
        }
        let Ruling { holder, others, .. } = &arbiter.ruling;
        let rules = &claim[0].assignment.rules;
        let mut pause = rules.rescan_interval();
        if holder.is_none() {
            let is_outage =
                |it: &Bystander| matches!(it, Bystander::Failing(why) if why.reason.is_outage());
            pause = pause.min(undecided_pause);
            undecided_pause = (pause * 2).min(if others.values().any(is_outage) {
                LONGEST_PAUSE_IN_OUTAGE
            } else {
                Duration::MAX
            });
        } else if let Some(deadline) = arbiter.deadline {
            pause = pause.min(between(clock::wall(), deadline).max(SHORTEST_PAUSE));
        }
        let is_final = holder.is_some() && claim.len() == 1;
        if is_final {
            arbiter.forget_readings();
        }
        tokio::select! {
            biased;
            changed = inputs.changed() => if changed.is_err() { return },
            () = sleep(pause), if !is_final => {}
        }
        if !Arc::ptr_eq(&inputs.borrow().1.stores, &services.stores) {
            arbiter.forget_readings();
        }
    }
}

fn apply(ruling: &Ruling, claim: &[Found], desired: &mut Desired) {
    desired.release_ids.extend(ruling.query_ids.iter().cloned());
    for found in claim {
        let assignment = match &ruling.placement {
            Some((cluster, evidence)) => found.assignment.placed_on(cluster, evidence),
            None => found.assignment.clone(),
        };
        if ruling.holder.as_ref() == Some(found.location()) {
            desired.add_task(assignment, CLASH_ADVICE);
        } else {
            let bystander =
                ruling.others.get(found.location()).cloned().unwrap_or(Bystander::Waiting);
            desired.bystanders.insert(assignment.identity_without_group(), bystander);
        }
    }
}

fn span((group, _): &ClaimKey) -> Span {
    error_span!("sync", group = %printable(group))
}

//! Gathers the evidence for one contested group, and rules which checkpoint and cluster it gets.

use std::collections::BTreeMap;
use std::time::SystemTime;

use futures::future::join_all;
use tracing::info;

use super::desired::{Bystander, CLASH_ADVICE, shared_group};
use super::found::Found;
use super::holder::{self, LEAST_PATIENCE, Trace};
use super::placement::{self, Fit};
use super::rival::{Challenge, Rival, is_outage};
use super::services::Services;
use crate::checkpoint::Poller;
use crate::clock::between;
use crate::group::Mark;
use crate::group::Mode;
use crate::job::{NoOffsets, Progress};
use crate::kafka::GroupOffsets;
use crate::problem::{Problem, Reason};
use crate::store::Location;
use crate::task::Standing;
use crate::{clock, panics};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Ruling {
    /// The cluster and the evidence for it, where there was a choice.
    pub placement: Option<(String, String)>,
    pub holder: Option<Location>,
    pub others: BTreeMap<Location, Bystander>,
    pub query_ids: Vec<String>,
}

pub struct Arbiter {
    mode: Mode,
    pub ruling: Ruling,
    rivals: Vec<Rival>,
    /// When a challenger takes over, unless the holder moves first.
    pub deadline: Option<SystemTime>,
}

impl Arbiter {
    /// `ruling` is what holds so far, as from the time when the group was uncontested.
    pub fn new(mode: Mode, ruling: Ruling) -> Self {
        Self { mode, ruling, rivals: Vec::new(), deadline: None }
    }

    /// For when the settings have changed, or no more rulings are needed.
    pub fn forget_readings(&mut self) {
        self.rivals = Vec::new();
    }

    pub async fn rule(&mut self, claim: &[Found], services: &Services) {
        self.ruling.holder.take_if(|holder| claim.iter().all(|it| it.location() != holder));
        let ruled = panics::contain(async { Ok(self.try_rule(claim, services).await) }).await;
        if let Err(bystander) = ruled.unwrap_or_else(|problem| Err(Bystander::Failing(problem))) {
            let others = claim
                .iter()
                .map(Found::location)
                .filter(|it| Some(*it) != self.ruling.holder.as_ref());
            // An outage changes nothing about a release that was ruled on before.
            let known = |it| self.ruling.others.get(it).filter(|_| self.ruling.holder.is_some());
            let others = others.map(|it| (it.clone(), known(it).unwrap_or(&bystander).clone()));
            self.ruling.others = others.collect();
        }
    }

    async fn try_rule(&mut self, claim: &[Found], services: &Services) -> Result<(), Bystander> {
        self.read_rivals(claim, services).await.map_err(Bystander::Failing)?;
        let ids = self.rivals.iter().filter_map(|rival| rival.progress.as_ref()?.query_id.clone());
        self.ruling.query_ids = ids.collect();
        let mut holder = match self.holder_index() {
            Some(index) => Some(index),
            None => {
                let held = self.place(services).await?;
                self.first_holder(&held).await.map_err(Bystander::Failing)?
            }
        };
        holder = self.rivals.iter().position(|rival| rival.found.is_named).or(holder);
        if let Some(index) = holder {
            self.ruling.holder = Some(self.rivals[index].found.location().clone());
            holder = Some(self.successor(index).await.map_err(Bystander::Failing)?);
        }
        self.ruling.holder = holder.map(|index| self.rivals[index].found.location().clone());
        let others = (0..self.rivals.len()).filter(|index| Some(*index) != holder);
        let others = others.map(|index| {
            (self.rivals[index].found.location().clone(), self.standing(index, holder))
        });
        self.ruling.others = others.collect();
        Ok(())
    }

    fn holder_index(&self) -> Option<usize> {
        self.rivals
            .iter()
            .position(|rival| Some(rival.found.location()) == self.ruling.holder.as_ref())
    }

    async fn read_rivals(&mut self, claim: &[Found], services: &Services) -> Result<(), Problem> {
        let mut before = std::mem::take(&mut self.rivals);
        for found in claim.iter().cloned() {
            let known = before.iter().position(|rival| rival.found.location() == found.location());
            self.rivals.push(match known {
                Some(index) => Rival { found, ..before.swap_remove(index) },
                None => {
                    let reader =
                        found.assignment.reader(&services.stores)?.expect("scans find checkpoints");
                    Rival {
                        found,
                        poller: Poller::new(reader),
                        progress: None,
                        problem: None,
                        challenge: None,
                    }
                }
            });
        }
        // The holder's task reads it anyway, so here it is read only when its past is in question.
        let holder = self.holder_index();
        let others = self.rivals.iter_mut().enumerate().filter(|(index, _)| Some(*index) != holder);
        join_all(others.map(|(_, rival)| rival.read())).await;
        if let Some(index) = holder {
            let newest = self.rivals.iter().filter_map(Rival::trace).map(|it| it.last_active).max();
            if self.rivals[index]
                .trace()
                .is_none_or(|it| it.is_retired || Some(it.last_active) < newest)
            {
                self.rivals[index].read().await;
            }
        }
        Ok(())
    }

    /// Returns what the group holds on the cluster.
    async fn place(&mut self, services: &Services) -> Result<GroupOffsets, Bystander> {
        let assignment = self.rivals[0].found.assignment.clone();
        let (candidates, mode) = (&assignment.rules.clusters, self.mode);
        let read_group = async |cluster: &String| {
            services.destinations[cluster].groups.open(assignment.group()).offsets().await
        };
        if let Some(cluster) = self
            .ruling
            .placement
            .as_ref()
            .map(|it| &it.0)
            .or(candidates.first().filter(|_| candidates.len() == 1))
        {
            // `lag` needs no permission on the group, and does without the mark.
            return read_group(cluster).await.or_else(|problem| match mode {
                Mode::Observe => Ok(GroupOffsets::new()),
                _ => Err(Bystander::Failing(problem)),
            });
        }

        let newest = holder::most_recently_active(
            self.traces().filter(|(index, _)| self.rivals[*index].has_offsets()),
        );
        let groups = join_all(candidates.iter().map(read_group)).await;
        let bears_mark = |held: &GroupOffsets| {
            newest_mark(held)
                .is_some_and(|mark| self.traces().any(|(_, it)| it.query == mark.query))
        };
        let marked: Vec<_> = candidates
            .iter()
            .zip(&groups)
            .filter(|(_, held)| held.as_ref().is_ok_and(bears_mark))
            .collect();
        let placement = match (&marked[..], newest.map(|index| &self.rivals[index])) {
            ([(cluster, _)], _) => {
                ((*cluster).clone(), format!("its group bears the job's mark on {cluster}"))
            }
            (_, None) => return Err(self.why_no_offsets()),
            (_, Some(rival)) if rival.trace().is_some_and(|it| it.is_retired) => {
                return Err(Bystander::Resting(Standing::Retired));
            }
            (_, Some(rival)) => {
                let offsets =
                    rival.progress.as_ref().map(Progress::named_offsets).unwrap_or_default();
                let fits = candidates.iter().zip(&groups).map(async |(name, held)| match held {
                    // Its group may bear the mark.
                    Err(problem) if problem.reason != Reason::KafkaDenied => {
                        (name, Err(problem.clone()))
                    }
                    _ => (
                        name,
                        Fit::measure(services.destinations[name].logs.clone(), &offsets).await,
                    ),
                });
                let checkpoint = &rival.found.assignment.identity.checkpoint;
                placement::by_fit(&join_all(fits).await, checkpoint).map_err(Bystander::Failing)?
            }
        };
        info!(cluster = placement.0, "found the job's cluster: {}", placement.1);
        let held = candidates.iter().zip(groups).find(|(name, _)| **name == placement.0);
        self.ruling.placement = Some(placement);
        Ok(held.and_then(|(_, held)| held.ok()).unwrap_or_default())
    }

    fn why_no_offsets(&self) -> Bystander {
        let why = |rival: &Rival| rival.progress.as_ref()?.no_offsets;
        match self.rivals.iter().find_map(|rival| rival.problem.clone()) {
            Some(problem) => Bystander::Failing(problem),
            None if self.rivals.iter().all(|it| why(it) == Some(NoOffsets::NoKafkaSource)) => {
                Bystander::Resting(Standing::NoKafkaSource)
            }
            None if self.traces().all(|(_, it)| it.is_retired) => {
                Bystander::Resting(Standing::Retired)
            }
            None => Bystander::Waiting,
        }
    }

    /// `None` if different jobs want the group and nothing says whose it is.
    async fn first_holder(&self, held: &GroupOffsets) -> Result<Option<usize>, Problem> {
        if self.rivals.len() == 1 || self.rivals.iter().any(|rival| rival.found.is_named) {
            return Ok(Some(0));
        }
        if let Some(mark) = newest_mark(held) {
            let copies: Vec<_> = self
                .traces()
                .filter(|(_, it)| it.query == mark.query)
                .map(|(index, _)| index)
                .collect();
            let mut with_commit = Vec::new();
            for &index in copies.iter().filter(|_| copies.len() > 1) {
                with_commit
                    .extend(self.rivals[index].has_commit(&mark, held).await.then_some(index));
            }
            let traces: Vec<_> = self.rivals.iter().map(Rival::trace).collect();
            if let Some(index) =
                holder::named_by_mark(&traces, &mark, |index| with_commit.contains(&index))
            {
                return Ok(Some(index));
            }
        }
        // The one that cannot be read may be the holder.
        if let Some(problem) =
            self.rivals.iter().filter(|it| it.progress.is_none()).find_map(|it| it.problem.clone())
        {
            return Err(problem);
        }
        Ok(self.newest_of_the_only_live_job())
    }

    fn newest_of_the_only_live_job(&self) -> Option<usize> {
        let newest = holder::most_recently_active(self.traces())?;
        let is_no_rival = |(index, trace): (usize, Trace)| {
            index == newest
                || trace.is_retired
                || self.rivals[index].found.is_release_of_same_job(&self.rivals[newest].found)
        };
        self.traces().all(is_no_rival).then_some(newest)
    }

    /// The holder itself, unless it has retired or a challenger's time has come.
    async fn successor(&mut self, holder: usize) -> Result<usize, Problem> {
        self.deadline = None;
        let now = clock::wall();
        let Some(trace) = self.rivals[holder].trace() else { return Ok(holder) };
        // A store that is down says nothing about the holder's silence.
        if self.rivals[holder].problem.as_ref().is_some_and(is_outage) {
            return Ok(holder);
        }
        if trace.is_retired {
            return Ok(self
                .newest_of_the_only_live_job()
                .filter(|&it| self.rivals[it].trace().is_some_and(|it| !it.is_retired))
                .unwrap_or(holder));
        }
        let mut due = Vec::new();
        for (index, release) in self.traces().collect::<Vec<_>>() {
            let is_release =
                self.rivals[index].found.is_release_of_same_job(&self.rivals[holder].found);
            if index == holder || !is_release || !holder::challenges(&release, &trace) {
                continue;
            }
            let known = self.rivals[index].challenge.filter(|it| it.after == trace.last_active);
            let mut challenge = known.unwrap_or(Challenge {
                after: trace.last_active,
                since: release.last_active,
                patience: None,
            });
            // Until then no take-over is possible, which spares two live releases these listings.
            let mut deadline = trace.last_active + LEAST_PATIENCE;
            if challenge.patience.is_none() && now >= deadline {
                let (of_holder, own) =
                    (self.rivals[holder].history().await?, self.rivals[index].history().await?);
                challenge.since = holder::challenge_start(&trace, &release, &own)
                    .map_or(challenge.since, |it| it.min(challenge.since));
                challenge.patience = Some(holder::patience(&of_holder, &own));
            }
            deadline = challenge.patience.map_or(deadline, |patience| challenge.since + patience);
            self.rivals[index].challenge = Some(challenge);
            due.extend(
                (challenge.patience.is_some() && now >= deadline).then_some((index, release)),
            );
            self.deadline = Some(self.deadline.map_or(deadline, |other| other.min(deadline)));
        }
        let Some(successor) = holder::most_recently_active(due.into_iter()) else {
            return Ok(holder);
        };
        let [from, to] = [holder, successor].map(|index| self.rivals[index].found.location());
        info!(%from, %to, "a new release takes the group, since the old one has stayed silent");
        self.rivals.iter_mut().for_each(|rival| rival.challenge = None);
        self.deadline = None;
        Ok(successor)
    }

    fn standing(&self, index: usize, holder: Option<usize>) -> Bystander {
        let (rival, now) = (&self.rivals[index], clock::wall());
        let other = &self.rivals[holder.unwrap_or(usize::from(index == 0))];
        let (location, held_by) = (rival.found.location(), other.found.location());
        let Some(trace) = rival.trace() else {
            return rival.problem.clone().map_or(Bystander::Waiting, Bystander::Failing);
        };
        if holder.is_none() || !rival.found.is_release_of_same_job(&other.found) {
            return match trace.is_retired {
                true => Bystander::Resting(Standing::Retired),
                false => Bystander::Failing(shared_group(
                    &rival.found.assignment,
                    &other.found.assignment,
                    CLASH_ADVICE,
                )),
            };
        }
        // Of two live releases, each is in turn the one with the newest batch.
        let is_still_live = rival.challenge.is_some_and(|it| {
            between(trace.last_active, now) < it.patience.unwrap_or(LEAST_PATIENCE)
        });
        let is_newer = other.trace().is_some_and(|holder| trace.last_active > holder.last_active);
        match trace.finished {
            Some(_) if is_still_live || is_newer && rival.challenge.is_some() => {
                Bystander::Challenger(Problem::new(
                    Reason::Challenger,
                    format!(
                        "the release {location} is finishing batches while {held_by} holds the group"
                    ),
                    "It takes the group once the other stays silent. If both are meant to run, give one a `group` in an [overrides.NAME] table",
                ))
            }
            _ if is_newer && !trace.is_retired => Bystander::Waiting,
            _ => Bystander::Resting(Standing::Superseded(held_by.to_string().into())),
        }
    }

    fn traces(&self) -> impl Iterator<Item = (usize, Trace)> {
        self.rivals.iter().enumerate().filter_map(|(index, rival)| Some((index, rival.trace()?)))
    }
}

fn newest_mark(held: &GroupOffsets) -> Option<Mark> {
    Mark::newest(held.values().map(|commit| &*commit.metadata))
}

//! Deals out roles among checkpoints that have a group, a job's name or a query id in common.

use std::cmp::Reverse;
use std::sync::Arc;

use super::found::Found;
use crate::clock::{self, seconds};
use crate::job::{Feeds, Life, NoOffsets, Predecessor, successors};
use crate::problem::{Problem, Reason};
use crate::task::{Assignment, Duty, Role, Standing, Survey, Trace};

/// One that has been silent for longer may be an old release of a checkpoint that cannot be read.
const LATELY: f64 = 300.0;

/// A checkpoint's role, and its cluster if evidence has settled that.
#[derive(Clone, Debug, PartialEq)]
pub struct Part {
    pub role: Role,
    pub survey: Option<Arc<Survey>>,
}

struct Member<'a> {
    found: &'a Found,
    trace: &'a Trace,
    /// `None` until it has been read.
    life: Option<Life<'a>>,
    successor: Option<usize>,
}

/// Asks no one, and changes only what the traces remember of earlier rulings.
pub fn deal(family: &[Found]) -> Vec<Part> {
    let mut traces = Vec::from_iter(family.iter().map(|it| it.presence().lock().clone()));
    // No daemon has followed this job, so its checkpoints are all the evidence there is.
    let is_unknown = traces
        .iter()
        .all(|it| it.survey.as_ref().is_some_and(|it| it.marked.is_none()) && !it.has_group);
    for (trace, found) in traces.iter_mut().zip(family) {
        trace.survey.take_if(|it| !found.assignment.rules.clusters.contains(&it.cluster));
        trace.career.is_fork |= trace.survey.iter().flat_map(|it| it.marked).any(|it| it.is_fork);
        if trace.duty == Some(Duty::Feed) && trace.has_group
            || trace.duty.is_none() && (trace.is_marked() || is_unknown)
        {
            trace.career.fed_until = seconds(clock::wall());
        }
    }
    let mut members = Vec::from_iter(family.iter().zip(&traces).map(|(found, trace)| Member {
        found,
        trace,
        life: None,
        successor: None,
    }));
    let mut order = Vec::from_iter(0..members.len());
    let lives = members.iter().map(|member| member.life(&members));
    let mut lives = Vec::from_iter(lives);
    // Among copies with the same last batch, every replica must take the same one for the original.
    order.sort_by_cached_key(|&at| {
        let (progress, found) = (traces[at].progress.as_deref(), &family[at]);
        let last = lives[at].as_ref().map(|life| life.last().to_bits());
        let is_loose = found.kin.as_ref().is_none_or(|kin| kin.is_loose);
        let created_at = progress.and_then(|it| it.created_at);
        (Reverse(last), is_loose, created_at, found.assignment.identity.checkpoint.len())
    });
    let lives = Vec::from_iter(order.iter().map_while(|&at| lives[at].take()));
    let mut careers = Vec::from_iter(order.iter().map(|&at| traces[at].career));
    let successors = successors(&lives, &mut careers);
    for ((&at, life), successor) in order.iter().zip(lives).zip(successors) {
        (members[at].life, members[at].successor) = (Some(life), successor.map(|it| order[it]));
    }
    for (&at, career) in order.iter().zip(&careers) {
        family[at].presence().lock().career = *career;
    }
    let family = Family { members: &members, order: &order };
    Vec::from_iter((0..members.len()).map(|at| {
        let (role, is_settled) = family.role(at);
        let mut trace = members[at].found.presence().lock();
        trace.duty = Some(role.duty).filter(|_| is_settled);
        Part { role, survey: members[at].trace.survey.clone() }
    }))
}

impl<'a> Member<'a> {
    fn life(&self, all: &[Member]) -> Option<Life<'a>> {
        let Self { found, trace, .. } = *self;
        let is_waited_for = all
            .iter()
            .any(|it| !std::ptr::eq(it, self) && it.shares_group(self) && !it.is_resting());
        Some(Life {
            place: &found.assignment.identity.checkpoint,
            kin: found.kin.as_ref(),
            progress: trace.progress.as_ref()?,
            batches: &trace.batches,
            usual_pause: trace.usual_pause,
            read_at: trace.read_at,
            would_stall: trace.would_stall,
            feeds: match trace.duty {
                Some(Duty::Feed) if is_waited_for => Feeds::SharedGroup,
                Some(Duty::Feed) => Feeds::OwnGroup,
                None if trace.survey.is_none() => Feeds::Unknown,
                None if trace.is_marked() => Feeds::OwnGroup,
                _ => Feeds::NoGroup,
            },
            is_named: found.is_named,
            is_gone: found.missing.is_some(),
        })
    }

    fn is_resting(&self) -> bool {
        self.trace.duty == Some(Duty::Clear)
    }

    fn cluster(&self) -> Option<&str> {
        match self.found.is_unplaced() {
            true => Some(&self.trace.survey.as_ref()?.cluster),
            false => Some(&self.found.assignment.identity.cluster),
        }
    }

    fn group(&self) -> Option<&str> {
        self.found.assignment.identity.group.as_deref()
    }

    /// One whose cluster is not known may.
    fn shares_group(&self, other: &Member) -> bool {
        self.group().is_some_and(|group| other.group() == Some(group))
            && self.cluster().zip(other.cluster()).is_none_or(|(own, other)| own == other)
    }

    fn is_retired(&self) -> bool {
        self.successor.is_some() || self.found.assignment.rules.retired
    }

    fn is_abandoned(&self) -> bool {
        let last_active = self.trace.progress.as_ref().and_then(|it| it.last_active);
        !self.trace.is_marked() && self.found.assignment.is_long_silent(last_active, clock::wall())
    }

    fn no_offsets(&self) -> Option<NoOffsets> {
        self.trace.progress.as_ref()?.no_offsets
    }

    /// `Err` while it is not known whether it has a group: `Err(None)` at first, and else with why.
    fn evidence(&self) -> Result<(), Option<&Problem>> {
        let Trace { progress, problem, survey, survey_problem, .. } = self.trace;
        match (progress, problem.as_deref()) {
            (None, Some(problem)) if !problem.reason.is_outage() => Ok(()),
            (None, problem) => Err(problem),
            _ if survey.is_some() || !needs_survey(self.found, self.trace) => Ok(()),
            _ => survey_problem
                .as_deref()
                .map_or(Err(None), |it| if it.reason.is_outage() { Err(Some(it)) } else { Ok(()) }),
        }
    }

    fn is_release_of(&self, other: &Member) -> bool {
        let is_fork = [self, other].iter().any(|it| it.found.presence().lock().career.is_fork);
        let lives = self.life.as_ref().zip(other.life.as_ref());
        lives.is_some_and(|(own, other)| own.is_release_of(other, is_fork))
    }
}

/// Whether a survey could tell anything. It is asked for only in a family, or to find a cluster.
pub fn needs_survey(found: &Found, trace: &Trace) -> bool {
    let has_offsets =
        |it: &Arc<crate::job::Progress>| it.no_offsets.is_none() || !found.is_unplaced();
    found.missing.is_none()
        && found.assignment.identity.group.is_some()
        && trace.progress.as_ref().is_some_and(has_offsets)
}

struct Family<'a> {
    members: &'a [Member<'a>],
    /// The member with the latest batch comes first.
    order: &'a [usize],
}

impl<'a> Family<'a> {
    fn all(&self) -> impl Iterator<Item = (usize, &'a Member<'a>)> + Clone {
        let members = self.members;
        self.order.iter().map(move |&at| (at, &members[at]))
    }

    /// Also returns whether all the evidence for it is in.
    fn role(&self, at: usize) -> (Role, bool) {
        let member = &self.members[at];
        let (found, career) = (member.found, member.found.presence().lock().career);
        let is_placed = member.cluster().is_some() && member.group().is_some();
        let holder = if is_placed { self.holder(member) } else { None };
        let mut role = Role {
            duty: Duty::Watch,
            is_gone: found.missing.is_some(),
            trouble: found.missing.as_deref().cloned().map(Box::new),
            ..Role::default()
        };
        if member.is_retired() {
            let name = |at: usize| self.members[at].found.assignment.identity.checkpoint.as_str();
            role.standing = member
                .successor
                .map_or(Standing::Declared, |at| Standing::Superseded(name(at).into()));
            role.duty = if holder == Some(at) { Duty::Clear } else { Duty::Watch };
            return (role, true);
        }
        let doubt = self.doubt(member);
        let unplaced = member.trace.survey_problem.as_deref().filter(|it| {
            let query = member.trace.progress.as_ref().map(|it| it.position.query);
            found.is_unplaced()
                && member.trace.survey.as_ref().map(|it| it.query) != query
                && (it.reason.is_outage() || !member.is_abandoned())
        });
        let mut trouble = unplaced.or(doubt.flatten()).cloned();
        // It has no group yet, and would soon lose the one that it got.
        let is_on_trial = career.is_challenged()
            && !career.has_answered()
            && member.life.as_ref().is_some_and(|life| life.feeds == Feeds::NoGroup);
        let holder = holder.map(|at| &self.members[at]);
        role.duty = match holder {
            _ if member.no_offsets() == Some(NoOffsets::NoKafkaSource) && !is_placed => Duty::Judge,
            _ if !is_placed => {
                role.standing =
                    if member.is_abandoned() && trouble.is_none() && member.evidence().is_ok() {
                        Standing::Retired
                    } else {
                        Standing::Current
                    };
                Duty::Watch
            }
            _ if doubt.is_some() && (trouble.is_none() || career.is_challenged()) => Duty::Watch,
            _ if doubt.is_some() => Duty::Judge,
            Some(holder) if std::ptr::eq(holder, member) && is_on_trial => Duty::Watch,
            Some(holder) if std::ptr::eq(holder, member) => Duty::Feed,
            _ if role.is_gone => Duty::Watch,
            Some(holder)
                if member.is_release_of(holder)
                    || member.no_offsets().is_some() && holder.found.kin == found.kin =>
            {
                let has_batch = member.life.as_ref().is_some_and(|it| it.newest_batch().is_some());
                trouble = has_batch.then(|| challenger(member, holder));
                Duty::Watch
            }
            _ => {
                let rival = holder.or(self
                    .rivals(member)
                    .map(|it| it.1)
                    .find(|it| !std::ptr::eq(*it, member) && !it.is_retired()));
                let rival = rival.filter(|_| !member.is_abandoned());
                trouble = rival
                    .map(|it| shared_group(&found.assignment, &it.found.assignment, CLASH_ADVICE));
                Duty::Judge
            }
        };
        role.trouble = role.trouble.or(trouble.map(Box::new));
        if role.duty.is_judging() {
            self.add_inheritance(member, &mut role);
        }
        (role, doubt.is_none() && is_placed)
    }

    /// Why a newcomer gets no part yet. The inner `None` means that the evidence is on its way.
    fn doubt(&self, member: &Member) -> Option<Option<&'a Problem>> {
        if self.members.len() == 1 || member.trace.duty.is_some() {
            return None;
        }
        let has_run_lately = member.life.as_ref().is_some_and(|it| it.read_at - it.last() < LATELY);
        self.all().find_map(|(_, other)| {
            let is_in_the_way = other.shares_group(member) || !has_run_lately;
            other
                .evidence()
                .err()
                .filter(|why| why.is_none() || is_in_the_way && !member.trace.is_marked())
        })
    }

    fn rivals(&self, member: &Member) -> impl Iterator<Item = (usize, &'a Member<'a>)> + Clone {
        self.all().filter(|(_, it)| it.shares_group(member))
    }

    /// Whose the member's group is. `None` if different jobs want it and nothing says which.
    fn holder(&self, member: &Member) -> Option<usize> {
        let rivals = self.rivals(member);
        // A deleted checkpoint waits for its job's next release, and gives way to any other job.
        let gives_way = |gone: &Member| {
            gone.found.missing.is_some()
                && rivals.clone().any(|(_, it)| {
                    it.found.missing.is_none()
                        && !it.is_retired()
                        && it.trace.progress.is_some()
                        && it.no_offsets().is_none()
                        && !it.is_release_of(gone)
                })
        };
        let live = rivals.clone().filter(|(_, it)| !it.is_retired() && !gives_way(it));
        let incumbent =
            rivals.clone().find(|(_, it)| it.trace.duty == Some(Duty::Feed) && !it.is_abandoned());
        // Copies share a query id, so among them the batch decides.
        let marked = rivals.clone().filter_map(|(at, it)| {
            let marked = it.trace.survey.as_ref()?.marked?.batch;
            let own = it.trace.progress.as_ref()?.position.batch;
            Some((own < marked, own.unwrap_or(0).abs_diff(marked.unwrap_or(0)), at))
        });
        let clearing = rivals.clone().find(|(_, it)| it.is_resting());
        let former = incumbent.or(clearing).map(|it| it.0).or(marked.min().map(|it| it.2));
        let Some((newest, _)) = live.clone().next() else {
            return former.or(rivals.map(|it| it.0).next());
        };

        let heir = former.map(|at| self.members[at].successor.unwrap_or(at));
        let active = live.clone().filter(|(_, it)| !it.is_abandoned());
        let first = active.clone().max_by_key(|(at, it)| {
            (
                it.no_offsets().is_none() && it.life.is_some(),
                Reverse(self.order.iter().position(|it| it == at)),
            )
        });
        let only_job = first.map_or(Some(newest), |(at, first)| {
            let job = |it: &Member<'a>| it.found.kin.as_ref().map(|kin| &kin.job);
            active.clone().all(|(_, it)| job(it) == job(first)).then_some(at)
        });
        let named = live.clone().find(|(_, it)| it.found.is_named).map(|it| it.0);
        named.or(heir.filter(|heir| live.clone().any(|it| it.0 == *heir))).or(only_job)
    }

    fn add_inheritance(&self, member: &Member, role: &mut Role) {
        let is_fork = |it: &Member| it.found.presence().lock().career.is_fork;
        role.is_fork = self.rivals(member).any(|(_, it)| is_fork(it) && !it.is_retired());
        role.placed_query =
            member.trace.survey.as_ref().map(|it| it.query).filter(|_| member.found.is_unplaced());
        let others = self.rivals(member).filter(|(_, it)| !std::ptr::eq(*it, member));
        role.rivals = others.filter_map(|(_, it)| Some(it.trace.query?.0)).collect();
        role.rivals.sort();
        let Some(life) = &member.life else { return };
        let mut earlier = self.all().map(|it| it.1).filter(|it| {
            !std::ptr::eq(*it, member)
                && it.cluster() == member.cluster()
                && it.is_release_of(member)
                && it.life.as_ref().is_some_and(|old| {
                    // Otherwise there may have been a release between the two, which is deleted.
                    (old.began()..it.found.presence().lock().career.fed_until)
                        .contains(&life.began())
                        && old.progress.position.batch.is_some()
                })
        });
        let Some(earlier) = earlier.next() else { return };
        role.earlier_group =
            earlier.group().filter(|_| !earlier.shares_group(member)).map(Into::into);
        role.predecessor = earlier
            .life
            .as_ref()
            .filter(|old| earlier.is_retired() && !old.has_id_of(life))
            .map(|old| {
                // A group is no proof of the final batch, and a continuous job stops short of markers.
                let is_final = old.progress.finished.is_some() && !old.progress.is_continuous;
                Box::new(Predecessor { offsets: old.progress.position.offsets.clone(), is_final })
            });
    }
}

const CLASH_ADVICE: &str = "Name them apart: give one a `group` in an [overrides.NAME] table. If they are releases of one job, set newest_wins";

pub fn shared_group(loser: &Assignment, other: &Assignment, advice: &str) -> Problem {
    let what =
        format!("{} and {} would share the group {}", loser.origin, other.origin, loser.group());
    Problem::configuration(what, advice)
}

fn challenger(release: &Member, holder: &Member) -> Problem {
    let [release, holder] = [release, holder].map(|it| it.found.location());
    Problem::new(
        Reason::Challenger,
        format!("the release {release} is running while {holder} holds the group"),
        "It takes the group once the other stays silent. If both are meant to run, give one a `group` in an [overrides.NAME] table",
    )
}

//! Deals out roles in a family: checkpoints that have a group, a job's name or a query id in common.

mod holder;
mod member;

use std::cmp::Reverse;
use std::sync::Arc;

use self::member::{Doubt, Member};
use super::found::Found;
use crate::clock::{self, seconds};
use crate::job::{Feeds, NoOffsets, Predecessor, successors};
use crate::problem::{Problem, Reason};
use crate::task::{Assignment, Duty, Role, Standing};

/// One that has been silent for longer may be an old release of a checkpoint that cannot be read.
const LATELY: f64 = 300.0;
const CLASH_ADVICE: &str = "Name them apart: give one a `group` in an [overrides.NAME] table. If they are releases of one job, set newest_wins";

/// Each one's assignment. It asks no one, and changes only what the traces remember of earlier roles.
pub fn deal(family: &[Found]) -> Vec<Arc<Assignment>> {
    let members = with_successors(family);
    let dealt = family.iter().filter_map(|found| {
        let member = members.iter().find(|it| std::ptr::eq(it.found, found))?;
        let doubt = doubt(member, &members);
        let role = role(member, &members, doubt);
        let is_settled = member.is_retired()
            || doubt.is_none() && member.cluster().and(member.group()).is_some();
        let trace = &mut *found.presence().lock();
        (trace.career, trace.duty) = (member.trace.career, is_settled.then_some(role.duty));

        let mut assignment = found.assignment.clone();
        if let Some(survey) = member.trace.survey.as_ref().filter(|_| found.is_unplaced()) {
            let identity = Arc::make_mut(&mut Arc::make_mut(&mut assignment).identity);
            (identity.cluster, identity.evidence) =
                (survey.cluster.clone(), survey.evidence.clone());
        }
        Some(assignment.with_role(role))
    });
    dealt.collect()
}

/// The member with the latest batch comes first.
fn with_successors(family: &[Found]) -> Vec<Member<'_>> {
    let mut members = Vec::from_iter(family.iter().map(Member::new));
    // Among copies with the same last batch, every replica must take the same one for the original.
    members.sort_by_cached_key(|it| {
        let is_loose = it.found.kin.as_ref().is_none_or(|kin| kin.is_loose);
        let life = it
            .life()
            .map(|life| (life.last().to_bits(), !is_loose, Reverse(life.progress.created_at)));
        (Reverse(life), it.found.assignment.identity.checkpoint.len())
    });
    // If no daemon has followed the job, its checkpoints are all the evidence there is.
    let was_followed = members.iter().any(|it| it.trace.was_followed || it.trace.has_group);
    let is_unfollowed = !was_followed && members.iter().all(|it| it.trace.survey.is_some());
    family.iter().for_each(|it| it.presence().lock().was_followed |= was_followed);
    for at in 0..members.len() {
        let is_waiting = |it: &Member| *it != members[at] && it.shares_group(&members[at]);
        if members[at].trace.duty == Some(Duty::Feed) && members.iter().any(is_waiting) {
            members[at].feeds = Feeds::SharedGroup;
        }
        let trace = &mut members[at].trace;
        let is_fed = trace.duty.map_or(trace.is_marked(), |it| it == Duty::Feed && trace.has_group);
        if is_fed || is_unfollowed {
            trace.career.fed_until = seconds(clock::wall());
        }
    }
    let mut careers = Vec::from_iter(members.iter().map(|it| it.trace.career));
    let successors =
        successors(&Vec::from_iter(members.iter().map_while(Member::life)), &mut careers);
    for ((member, career), successor) in members.iter_mut().zip(careers).zip(successors) {
        (member.trace.career, member.successor) = (career, successor);
    }
    members
}

/// Why a newcomer to a family gets no group yet.
fn doubt<'a>(member: &Member, family: &'a [Member]) -> Option<Doubt<'a>> {
    if family.len() == 1 || member.trace.duty.is_some() {
        return None;
    }
    let has_run_lately = member.life().is_some_and(|it| it.read_at - it.last() < LATELY);
    family.iter().find_map(|other| {
        let is_in_the_way =
            !member.trace.is_marked() && (other.shares_group(member) || !has_run_lately);
        other.doubt().filter(|doubt| matches!(doubt, Doubt::NotYet) || is_in_the_way)
    })
}

fn role<'a>(member: &'a Member<'a>, family: &'a [Member<'a>], doubt: Option<Doubt>) -> Role {
    let is_placed = member.cluster().and(member.group()).is_some();
    let rivals = Vec::from_iter(family.iter().filter(|it| is_placed && it.shares_group(member)));
    let holder = holder::among(&rivals, family);
    let is_challenged = member.trace.career.is_challenged();
    // It would soon lose the group that it got.
    let is_on_trial =
        is_challenged && member.feeds == Feeds::NoGroup && !member.trace.career.has_answered();

    let (duty, trouble) = match (doubt, holder) {
        _ if member.is_retired() => {
            (if holder == Some(member) { Duty::Clear } else { Duty::Watch }, None)
        }
        _ if !is_placed && member.no_offsets() == Some(NoOffsets::NoKafkaSource) => {
            (Duty::Judge, None)
        }
        (Some(Doubt::Outage(why)), _) => {
            (if is_placed && !is_challenged { Duty::Judge } else { Duty::Watch }, Some(why.clone()))
        }
        _ if !is_placed || doubt.is_some() => (Duty::Watch, None),
        (_, Some(holder)) if holder == member => {
            (if is_on_trial { Duty::Watch } else { Duty::Feed }, None)
        }
        _ if member.is_gone() || member.no_offsets() == Some(NoOffsets::NotYet) => {
            (Duty::Watch, None)
        }
        (_, Some(holder)) if member.is_release_of(holder) => {
            (Duty::Watch, Some(challenger(member, holder)))
        }
        _ => {
            let rival =
                holder.or(rivals.iter().copied().find(|it| *it != member && !it.is_retired()));
            let clash = |it: &Member| {
                shared_group(&member.found.assignment, &it.found.assignment, CLASH_ADVICE)
            };
            (Duty::Judge, rival.filter(|_| !member.is_abandoned()).map(clash))
        }
    };
    let unplaced = member.why_unplaced().filter(|_| !member.is_retired());
    let trouble = member.found.missing.as_deref().or(unplaced).cloned().or(trouble);
    let standing = match member.successor {
        Some(at) => {
            Standing::Superseded(family[at].found.assignment.identity.checkpoint.as_str().into())
        }
        None if member.is_retired() => Standing::Declared,
        None if !is_placed && member.is_abandoned() && member.doubt().is_none() => {
            Standing::Retired
        }
        None => Standing::Current,
    };
    let role = Role {
        duty,
        standing,
        trouble: trouble.map(Box::new),
        is_gone: member.is_gone(),
        ..Role::default()
    };
    if duty.is_judging() { with_inheritance(role, member, &rivals, family) } else { role }
}

fn with_inheritance(role: Role, member: &Member, rivals: &[&Member], family: &[Member]) -> Role {
    let life = member.life();
    let earlier = family.iter().find_map(|it| {
        let (old, new) = (it.life()?, life.as_ref()?);
        // If it had no group by then, there may have been a release between the two, since deleted.
        let is_just_before = (old.began()..it.trace.career.fed_until).contains(&new.began());
        let is_earlier = it != member && is_just_before && old.progress.position.batch.is_some();
        (is_earlier && it.cluster() == member.cluster() && it.is_release_of(member))
            .then_some((it, old, new))
    });
    let replaced = earlier.as_ref().filter(|(it, old, new)| {
        let is_searched = new.is_named || member.trace.outlived_at.is_some();
        let was_last = it.trace.outlived_at <= Some(old.last());
        it.is_retired() && is_searched && was_last && !old.has_id_of(new)
    });
    let predecessor = replaced.map(|(_, old, _)| Predecessor {
        offsets: old.progress.position.offsets.clone(),
        // A group is no proof of the final batch, and a continuous job stops short of markers.
        is_final: old.progress.finished.is_some() && !old.progress.is_continuous,
    });
    let earlier = earlier.map(|(it, ..)| it).filter(|it| !it.shares_group(member));
    let others = rivals.iter().filter(|it| **it != member);
    let survey = member.trace.survey.as_ref();
    Role {
        is_fork: rivals.iter().any(|it| it.trace.career.is_fork && !it.is_retired()),
        placed_query: survey.map(|it| it.query).filter(|_| member.found.is_unplaced()),
        rivals: others.filter_map(|it| Some(it.trace.query?.0)).collect(),
        predecessor: predecessor.map(Box::new),
        earlier_group: earlier.and_then(Member::group).map(Into::into),
        ..role
    }
}

pub fn shared_group(loser: &Assignment, other: &Assignment, advice: &str) -> Problem {
    let what =
        format!("{} and {} would share the group {}", loser.origin, other.origin, loser.group());
    Problem::configuration(what, advice)
}

fn challenger(release: &Member, holder: &Member) -> Problem {
    let [release, holder] = [release.found.location(), holder.found.location()];
    Problem::new(
        Reason::Challenger,
        format!("the release {release} is running while {holder} holds the group"),
        "It takes the group once the other stays silent. If both are meant to run, give one a `group` in an [overrides.NAME] table",
    )
}

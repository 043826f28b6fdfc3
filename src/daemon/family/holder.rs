//! Which of the checkpoints that want one group gets it.

use super::member::Member;
use crate::task::Duty;

/// `rivals` begin with the latest batch. `None` if they are different jobs, and nothing says whose
/// the group is. If all are retired, this is the one that deletes it.
pub fn among<'a>(rivals: &[&'a Member<'a>], family: &'a [Member<'a>]) -> Option<&'a Member<'a>> {
    let all = || rivals.iter().copied();
    // A deleted checkpoint waits for its job's next release, and gives way to any other job.
    let gives_way = |gone: &Member| {
        let is_running =
            |it: &Member| !it.is_gone() && !it.is_retired() && it.no_offsets().is_none();
        gone.is_gone() && all().any(|it| is_running(it) && !it.is_release_of(gone))
    };
    let live = Vec::from_iter(all().filter(|it| !it.is_retired() && !gives_way(it)));
    let former = all()
        .find(|it| it.trace.duty == Some(Duty::Feed) && !it.is_abandoned())
        .or(all().find(|it| it.trace.duty == Some(Duty::Clear)))
        .or_else(|| named_by_mark(rivals));
    if live.is_empty() {
        return former.or(all().next());
    }
    let named = live.iter().copied().find(|it| it.found.is_named);
    let heir = former.map(|it| it.successor.map_or(it, |at| &family[at]));
    named.or(heir.filter(|heir| live.contains(heir))).or_else(|| newest_of_the_only_job(&live))
}

/// Copies share a query id, so among them the batch decides.
fn named_by_mark<'a>(rivals: &[&'a Member<'a>]) -> Option<&'a Member<'a>> {
    let distances = rivals.iter().filter_map(|it| {
        let marked = it.trace.survey.as_ref()?.marked?.batch;
        let own = it.trace.progress.as_ref()?.position.batch;
        Some(((own < marked, own.unwrap_or(0).abs_diff(marked.unwrap_or(0))), *it))
    });
    distances.min_by_key(|(distance, _)| *distance).map(|(_, it)| it)
}

fn newest_of_the_only_job<'a>(live: &[&'a Member<'a>]) -> Option<&'a Member<'a>> {
    let newest = *live.iter().min_by_key(|it| (it.is_abandoned(), it.no_offsets().is_some()))?;
    let job = |it: &'a Member| it.found.kin.as_ref().map(|kin| &kin.job);
    live.iter().all(|it| it.is_abandoned() || job(it) == job(newest)).then_some(newest)
}

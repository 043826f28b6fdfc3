//! Does the judge page for a missed run in time, and for nothing else?

use std::thread;

use fastrand::Rng;

use super::daemon::Rule;
use super::kinds::{INSTALL, KINDS, Kind, Runs, WEEK, has_outage};
use super::world::{Death, World};
use super::{DAY, HOUR, MINUTE, Millis, percent};

const LEARNING: Millis = 15 * DAY;

#[derive(Debug, Default)]
struct Outcome {
    /// False critical pages in the first 15 days, and after them.
    pages: [usize; 2],
    /// When the daemon was installed, and when each page began, for a failure's message.
    paged_at: Vec<String>,
    tentative: usize,
    /// The share of the time after those days in which Burrow read ERR.
    burrow: f64,
    /// From when each missed run would have started.
    missed: Vec<Millis>,
    /// How much longer than twice the job's slow batches each hung batch ran.
    hung: Vec<Millis>,
    most_lookups: usize,
}

fn moment(time: Millis) -> String {
    let (week, day) = ((time - INSTALL) / WEEK, time % WEEK / DAY);
    format!("week {week} day {day} {}:{:02}", time % DAY / HOUR, time % HOUR / MINUTE)
}

fn median(values: impl Iterator<Item = Millis>) -> Millis {
    let mut values = Vec::from_iter(values);
    values.sort_unstable();
    values[values.len() / 2]
}

impl Kind {
    fn try_out(&self, rule: Rule, weeks: Millis, deaths: Millis, seed: u64) -> Outcome {
        let mut rng = Rng::with_seed(seed);
        let (install, end) = (INSTALL + rng.i64(0..WEEK), INSTALL + weeks * WEEK);
        let job = self.job(end + 31 * DAY, &mut rng);
        let mut world = World::install(&job, rule, true, install, seed).by_events();
        world.run_until(install + LEARNING);
        let (early, mut outcome) = (std::mem::take(&mut world.pages), Outcome::default());

        let lengths =
            job.batches.iter().map(|it| it.finished - it.planned).filter(|it| *it < 2 * HOUR);
        let slow = lengths.max().unwrap();
        let (mut error, mut watched, mut reached) = (0, 0, install + LEARNING);
        for death in 0..deaths {
            let [time, until] = [death, death + 1]
                .map(|nth| install + LEARNING + (end - install - LEARNING) * nth / deaths);
            // The first batch of a run, or any batch of a job that has no runs.
            let starts_run = |&at: &usize| {
                let (before, batch) = (job.batches[at - 1], job.batches[at]);
                let has_mornings =
                    self.name.contains("office") || matches!(self.runs, Runs::StoppedAfter(_));
                let is_first = batch.planned - before.finished > 3 * MINUTE
                    || batch.finished - batch.planned > 2 * HOUR;
                batch.planned > time.max(reached + MINUTE)
                    && !has_outage(batch.planned - DAY)
                    && !has_outage(batch.planned)
                    && (is_first || self.is_always_on() && !has_mornings)
            };
            let [from, to] =
                [time, until].map(|time| job.batches.partition_point(|it| it.planned <= time));
            let Some(at) = rng.choice(Vec::from_iter((from..to).filter(starts_run))) else {
                continue;
            };
            let batch = job.batches[at];
            reached = batch.planned - 1;
            let [score, _] = world.run_until(reached);
            (error, watched) = (error + score.error, watched + score.watched);
            if batch.finished - batch.planned > 2 * HOUR {
                outcome.missed.push(world.stalls_after(Death::InBatch(at)) - batch.finished);
                continue;
            }
            outcome.missed.push(world.stalls_after(Death::Before(at)) - batch.planned);
            // The first batch after a night is far larger than the others, and gets hours.
            let at = at + usize::from(self.is_always_on());
            reached = job.batches[at].planned - 1;
            let [score, _] = world.run_until(reached);
            (error, watched) = (error + score.error, watched + score.watched);
            outcome.hung.push(world.stalls_after(Death::InBatch(at)) - reached - 2 * slow);
        }
        let [rest, _] = world.run_until(end);
        (error, watched) = (error + rest.error, watched + rest.watched);
        world.pages.retain(|time| {
            !(matches!(self.runs, Runs::While(_))
                && has_outage(*time)
                && self.name.contains("outages"))
        });
        Outcome {
            pages: [early.len(), world.pages.len()],
            paged_at: [&[install], &*early, &world.pages]
                .concat()
                .into_iter()
                .map(moment)
                .collect(),
            tentative: world.tentative_stalls,
            burrow: error as f64 / watched as f64,
            most_lookups: world.most_lookups,
            ..outcome
        }
    }

    fn assert_promises(&self, weeks: Millis, outcomes: &[Outcome]) {
        let name = self.name;
        let allowed_later = match self.runs {
            Runs::Irregular => (weeks as usize * outcomes.len() * 7 / 30).saturating_sub(1),
            // The first night without hourly runs is an outage, as far as anyone can tell.
            _ if name.contains("changes") => 2 * outcomes.len(),
            _ => 0,
        };
        let later: usize = outcomes.iter().map(|it| it.pages[1]).sum();
        let times = Vec::from_iter(outcomes.iter().map(|it| &it.paged_at));
        assert!(later <= allowed_later, "{name}: {times:?}");
        assert!(
            matches!(self.runs, Runs::Irregular) || outcomes.iter().all(|it| it.pages[0] <= 2),
            "{name}: {outcomes:?}"
        );
        assert!(
            median(outcomes.iter().flat_map(|it| it.missed.clone())) <= self.within,
            "{name}: {outcomes:?}"
        );
        let hung = Vec::from_iter(outcomes.iter().flat_map(|it| it.hung.clone()));
        assert!(
            hung.is_empty() || median(hung.into_iter()) <= 5 * MINUTE + 10_000,
            "{name}: {outcomes:?}"
        );
        assert!(outcomes.iter().all(|it| it.most_lookups <= 60), "{name}: {outcomes:?}");
        let is_quiet = allowed_later > 0
            || name.contains("outages")
            || outcomes.iter().all(|it| it.burrow < 0.002);
        assert!(is_quiet, "{name}: {outcomes:?}");
    }
}

#[test]
#[ignore = "takes seconds; .ci/run runs it"]
fn a_weekday_job_and_an_hourly_one_are_reported_in_time_and_only_then() {
    for kind in KINDS
        .iter()
        .filter(|kind| ["weekdays, 40 batches", "hourly, sparse topic"].contains(&kind.name))
    {
        kind.assert_promises(4, &[kind.try_out(Rule::Paced(kind.keys), 4, 5, 1)]);
    }
}

#[test]
#[ignore = "takes minutes; prints the table of schedules"]
fn every_kind_of_job_is_reported_in_time_and_only_then() {
    let chosen = std::env::var("KIND").unwrap_or_default();
    println!(
        "\n| job | missed run, minutes | target | false pages, first 15 days | later | tentative stalls | Burrow's ERR | later, without lookups |\n|---|--:|--:|--:|--:|--:|--:|--:|"
    );
    let mut all = Vec::new();
    for kind in KINDS.iter().filter(|kind| kind.name.contains(&chosen)) {
        let run = |rule, seeds: std::ops::Range<u64>| {
            Vec::from_iter(seeds.map(|seed| kind.try_out(rule, 13, 20, seed)))
        };
        let (outcomes, blind) = thread::scope(|scope| {
            let other = scope.spawn(|| run(Rule::Paced(kind.keys), 100..105));
            let blind = run(
                if kind.keys.is_empty() { Rule::WithoutLookups } else { Rule::Paced(kind.keys) },
                100..102,
            );
            let mut outcomes = run(Rule::Paced(kind.keys), 105..108);
            outcomes.extend(other.join().unwrap());
            (outcomes, blind)
        });
        let most =
            |of: &[Outcome], figure: fn(&Outcome) -> usize| of.iter().map(figure).max().unwrap();
        println!(
            "| {} | {:.1} | {} | {} | {} | {} | {} | {} |",
            kind.name,
            median(outcomes.iter().flat_map(|it| it.missed.clone())) as f64 / MINUTE as f64,
            kind.within / MINUTE,
            most(&outcomes, |it| it.pages[0]),
            most(&outcomes, |it| it.pages[1]),
            most(&outcomes, |it| it.tentative),
            percent(outcomes.iter().map(|it| it.burrow).fold(0.0, f64::max)),
            most(&blind, |it| it.pages[1]),
        );
        all.push((kind, outcomes));
    }
    all.iter().for_each(|(kind, outcomes)| kind.assert_promises(13, outcomes));
}

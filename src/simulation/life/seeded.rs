//! A seed deals out what happens to one job over some days, and the daemon's restarts.

use super::{BY_JOB, BY_NAME, DAY, HOUR, begin};
use crate::problem::Reason::CheckpointMissing;
use crate::report::QueryState::{Retired, Stalled};
use crate::simulation::job::Job;
use crate::simulation::world::{Running, World, for_each_seed, pass, simulate};

const TICK: u64 = 120;
/// A dead job is reported within this many seconds.
const REPORTED_WITHIN: u64 = 25 * 60;

struct Story {
    world: World,
    /// Apart from the daemons' own, so that a seed always deals out the same story.
    dice: fastrand::Rng,
    text: String,
    daemons: Vec<Running>,
    /// The job's current release, and the earlier ones that are still there.
    current: Job,
    earlier: Vec<Job>,
    versions: usize,
    /// An earlier release that still runs, while a new one begins.
    overlapping: Option<Job>,
    /// A second job, which began as a copy or as a version.
    fork: Option<Job>,
    /// The paths of the jobs that are dead, each with how long it has been and whether it has paged.
    dead: Vec<(String, u64, bool)>,
    /// The ids of those that have a copy. They stay, since a copy without its original is a job.
    copied: Vec<String>,
    log: Vec<String>,
}

#[test]
#[ignore = "takes minutes"]
fn every_dead_job_is_reported_until_it_runs_again_and_no_healthy_one() {
    for_each_seed(30, async |world| Story::begin(world).await.tell().await);
}

#[test]
#[ignore = "takes minutes"]
fn every_seed_with_a_deleted_release_between_two_others_counts_no_skip() {
    for seed in [101, 104, 109, 150, 189] {
        simulate(seed, async |world| Story::begin(world).await.tell().await);
    }
}

impl Story {
    async fn begin(world: World) -> Self {
        world.kafka.grow("t", 1);
        let mut dice = fastrand::Rng::with_seed(fastrand::u64(..));
        let replicas = dice.usize(1..=2);
        let text = [BY_NAME, BY_JOB][dice.usize(..2)].to_owned()
            + if replicas > 1 { "[replicas]\ntopic = 'replicas'" } else { "" };
        // Otherwise the glob would have no match while the job's checkpoint is deleted.
        world.job("jobs/z/idle");
        let current = begin(&world, "jobs/a/x/v0", "t");
        let (daemons, earlier, dead, log) = (vec![], vec![], vec![], vec![text.clone()]);
        let mut story = Self {
            world,
            dice,
            text,
            daemons,
            current,
            earlier,
            versions: 0,
            overlapping: None,
            fork: None,
            dead,
            copied: Vec::new(),
            log,
        };
        story.daemons = (0..replicas).map(|_| story.world.start(&story.text)).collect();
        story.run(5 * HOUR).await;
        story
    }

    async fn tell(mut self) {
        for _ in 0..6 {
            self.draw().await;
            // Long enough that no outage looks like a pause between two runs.
            let seconds = self.dice.u64(9 * HOUR / 2..6 * HOUR);
            self.run(seconds).await;
            let groups = self.world.kafka.group_names();
            let most = 1 + usize::from(self.fork.is_some());
            assert!((1..=most).contains(&groups.len()), "{groups:?} after {:?}", self.log);
        }
    }

    async fn draw(&mut self) {
        let event = [
            "release",
            "blue-green",
            "rollback",
            "copy",
            "fork",
            "outage",
            "deletion",
            "end of fork",
        ][self.dice.usize(..8)];
        self.log.push(event.into());
        match event {
            "release" => {
                let old = self.release();
                if self.dice.bool() || self.copied.contains(&old.id) {
                    self.earlier.push(old)
                } else {
                    old.delete()
                }
            }
            "blue-green" => {
                self.overlapping = Some(self.release());
                let overlap = self.dice.u64(TICK..3 * HOUR);
                self.run(overlap).await;
                self.earlier.extend(self.overlapping.take());
            }
            "rollback" if !self.earlier.is_empty() => {
                let back = self.earlier.pop().unwrap();
                self.earlier.push(std::mem::replace(&mut self.current, back));
            }
            "copy" => {
                let copy = self.current.copy_to(&format!("jobs/attic/copy{}", self.log.len()));
                self.copied.push(copy.id);
            }
            "fork" if self.fork.is_none() && self.dice.bool() => {
                self.fork = Some(self.current.copy_to("jobs/b/fork"));
            }
            "fork" if self.fork.is_none() => {
                self.log.push("as a version".into());
                self.fork = Some(self.release());
                self.run(DAY + 6 * HOUR).await;
                // A release within a day of the fork's death would be taken for its successor.
                self.die_and_return(self.fork.as_ref().unwrap().path.clone(), false).await;
                self.earlier.extend(self.fork.take());
                self.current = self.release_of_both().await;
            }
            "outage" => self.die_and_return(self.current.path.clone(), false).await,
            "deletion" if !self.copied.contains(&self.current.id) => {
                self.die_and_return(self.current.path.clone(), true).await
            }
            "end of fork" if self.fork.is_some() => {
                self.die_and_return("jobs/b/fork".into(), false).await
            }
            _ => {}
        }
    }

    /// Returns the release before it. The new one resumes from its offsets.
    fn release(&mut self) -> Job {
        self.versions += 1;
        let new = self.world.job(&format!("jobs/a/x/v{}", self.versions));
        new.start_at(self.current.batches.last().unwrap());
        std::mem::replace(&mut self.current, new)
    }

    /// One release replaces both of two versions, neither of which will come back.
    async fn release_of_both(&mut self) -> Job {
        self.release();
        self.earlier.clear();
        self.current.clone()
    }

    async fn die_and_return(&mut self, path: String, is_deleted: bool) {
        self.log.push(format!("{path} dies"));
        self.dead.push((path, 0, false));
        self.run(HOUR).await;
        let backup = is_deleted.then(|| self.current.copy_to("backup"));
        backup.iter().for_each(|_| self.current.delete());
        self.run(HOUR).await;
        backup.iter().for_each(|it| (it.copy_to(&self.current.path), it.delete()).1);
        self.dead.clear();
        self.tick().await;
    }

    async fn run(&mut self, seconds: u64) {
        for _ in 0..seconds / TICK {
            if self.dice.u64(..2 * HOUR / TICK) == 0 {
                self.log.extend(Some("restart".into()).filter(|it| self.log.last() != Some(it)));
                self.daemons.remove(0).stop().await;
                self.daemons.push(self.world.start(&self.text));
            }
            self.tick().await;
            self.check();
        }
    }

    async fn tick(&mut self) {
        self.world.kafka.produce("t", &[1]);
        let jobs =
            [&mut self.current].into_iter().chain(&mut self.overlapping).chain(&mut self.fork);
        for job in jobs.filter(|job| self.dead.iter().all(|it| it.0 != job.path)) {
            pass(1).await;
            job.finish(&self.world.kafka.ends(&["t"]));
        }
        pass(TICK).await;
    }

    fn check(&mut self) {
        let queries =
            Vec::from_iter(self.daemons.iter().flat_map(|daemon| daemon.report().queries));
        let stalled = Vec::from_iter(queries.iter().filter(|it| it.state == Stalled));
        let states = Vec::from_iter(
            queries
                .iter()
                .map(|it| (&it.facts.published.identity.checkpoint, it.state, &it.problem)),
        );
        let story = || format!("{states:?} after {:?}", self.log);
        assert!(stalled.len() <= self.dead.len(), "a healthy job pages: {}", story());
        // The mark keeps no tentative stall, so a restart tells only of the missing checkpoint.
        let is_missing =
            queries.iter().flat_map(|it| &it.problem).any(|it| it.reason == CheckpointMissing);
        for (path, dead_for, has_paged) in &mut self.dead {
            *dead_for += TICK;
            let is_due = *has_paged || *dead_for > REPORTED_WITHIN && !is_missing;
            assert!(!is_due || !stalled.is_empty(), "{path} does not page: {}", story());
            *has_paged = stalled.iter().flat_map(|it| &it.diagnosis).any(|it| !it.tentative);
        }
        for query in &queries {
            let is_current =
                query.facts.published.identity.checkpoint.ends_with(&self.current.path);
            assert!(
                !is_current || query.state != Retired || !self.dead.is_empty(),
                "it is retired: {}",
                story()
            );
            assert_eq!(query.facts.published.verdict.totals.lost_records, 0, "{}", story());
        }
    }
}

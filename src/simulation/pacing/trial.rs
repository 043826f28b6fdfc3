//! One job's life: the daemon is installed, three healthy days pass, and the job dies twice.

use fastrand::Rng;

use super::daemon::Rule;
use super::job::{Job, Shape};
use super::world::{Score, World};
use super::{DAY, HOUR, MINUTE, Millis};

const OUTAGE: Millis = 12 * HOUR;

pub struct Trial {
    job: Job,
    seed: u64,
    install: Millis,
    revival: Millis,
    /// The first hour is also tried from each of this many consecutive hours.
    installs: i64,
}

pub struct Outcome {
    /// The share of time in ERR, for the worse of the two windows.
    pub first_hour: f64,
    /// The same after the first hour.
    pub false_alarms: f64,
    /// In force when the job first died.
    pub stall_after: Option<Millis>,
    /// For each death and window, counted from when records began to wait.
    pub deaths: [[Score; 2]; 2],
}

impl Outcome {
    /// For the first death and Burrow's default window.
    pub fn time_to_detect(&self) -> Millis {
        self.deaths[0][0].until_lasting_error
    }
}

impl Trial {
    pub fn new(shape: Shape, seed: u64) -> Self {
        Self::lasting(3 * DAY, 24, shape, seed)
    }

    pub fn short(shape: Shape, seed: u64) -> Self {
        Self::lasting(8 * HOUR, 3, shape, seed)
    }

    fn lasting(healthy: Millis, installs: i64, shape: Shape, seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let install = shape.warm_up() + rng.i64(0..HOUR);
        let death = install + healthy + rng.i64(0..HOUR);
        let revival = death + OUTAGE;
        let mut job = Job::generate(shape, death, revival + OUTAGE, &mut rng);
        job.revive(revival);
        Self { job, seed, install, revival, installs }
    }

    /// Even seeds have inotify, and odd ones only poll.
    pub fn run(&self, rule: Rule) -> Outcome {
        let inotify = self.seed.is_multiple_of(2);
        let first_hours: Vec<_> = (0..self.installs)
            .map(|nth| {
                // Not whole hours apart, so that an hourly job is met at every phase.
                let at = self.install + nth * (HOUR + HOUR / self.installs);
                let seed = self.seed ^ (nth as u64) << 32;
                World::install(&self.job, rule, inotify, at, seed).run_until(at + HOUR)
            })
            .collect();

        let mut world = World::install(&self.job, rule, inotify, self.install, self.seed);
        world.run_until(self.install + HOUR);
        let last_healthy_batch = &self.job.batches[self.job.batches.len() - 2];
        let healthy = [world.run_until(self.job.behind_from(last_healthy_batch))];
        let first_death = world.run_until(self.revival);
        // Until the daemon has committed the new batch, Burrow still shows the first death.
        let noticing = world.run_until(self.revival + MINUTE)[0].watched;
        let mut second_death = world.run_until(self.revival + OUTAGE / 3);
        for score in &mut second_death {
            score.until_first_stall = score.until_first_stall.map(|time| time + noticing);
        }

        Outcome {
            first_hour: share_in_error(&first_hours),
            false_alarms: share_in_error(&healthy),
            stall_after: first_death[0].stall_after,
            deaths: [first_death, second_death],
        }
    }
}

fn share_in_error(runs: &[[Score; 2]]) -> f64 {
    let of_window = |window: usize| {
        let scores = || runs.iter().map(|scores| &scores[window]);
        let watched: Millis = scores().map(|score| score.watched).sum();
        scores().map(|score| score.error).sum::<Millis>() as f64 / watched as f64
    };
    of_window(0).max(of_window(1))
}

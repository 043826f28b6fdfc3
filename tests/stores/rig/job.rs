//! A job that never ran: only its checkpoint, in which batch N ends at offset N + 1.

use std::ops::Range;
use std::sync::LazyLock;

use super::Place;
use crate::support::checkpoint::{COMMIT_FILE, metadata_file, offsets_file};
use crate::support::kafka::{Group, Kafka};
use crate::support::{Offsets, offsets, unique};

static KAFKA: LazyLock<Kafka> = LazyLock::new(Kafka::from_env);

/// Longer than any test's checkpoint, so that no offset lies past its end.
static TOPIC: LazyLock<String> = LazyLock::new(|| {
    let topic = KAFKA.new_topic(1);
    KAFKA.produce(&topic, &[2000]);
    topic
});

pub struct Job {
    place: Place,
    pub path: String,
    pub group: Group,
}

impl Job {
    /// A job that has finished batch 0, under a name of its own.
    pub fn new(place: &Place) -> Self {
        let name = unique("job");
        Self::at(place, &name, &format!("spark-{name}"))
    }

    /// The same at `path`, with the group that the daemon is expected to use.
    pub fn at(place: &Place, path: &str, group: &str) -> Self {
        let job = Self { place: place.clone(), path: path.to_owned(), group: KAFKA.group(group) };
        job.put("metadata", &metadata_file());
        job.finish(0);
        job
    }

    pub fn url(&self) -> String {
        format!("{}/{}", self.place.url, self.path)
    }

    /// The job's `[queries.NAME]` table.
    pub fn query(&self) -> String {
        self.query_at(&self.url())
    }

    pub fn query_at(&self, url: &str) -> String {
        format!("[queries.{0}]\ncheckpoint = '{url}'\ngroup = '{0}'\n", self.group.name)
    }

    pub fn put(&self, file: &str, content: &str) {
        self.place.put(&format!("{}/{file}", self.path), content);
    }

    pub fn plan(&self, batch: u64) {
        self.put(&format!("offsets/{batch}"), &offsets_file(&[&end_of(batch)]));
    }

    pub fn finish(&self, batch: u64) {
        self.finish_all(batch..batch + 1);
    }

    pub fn finish_all(&self, batches: Range<u64>) {
        let at = |log, batch| format!("{}/{log}/{batch}", self.path);
        self.place.put_all(
            batches.clone().map(|batch| (at("offsets", batch), offsets_file(&[&end_of(batch)]))),
        );
        self.place.put_all(batches.map(|batch| (at("commits", batch), COMMIT_FILE.to_owned())));
    }

    /// In Spark's order.
    pub fn purge(&self, batch: u64) {
        for log in ["offsets", "commits"] {
            self.place.delete(&format!("{}/{log}/{batch}", self.path));
        }
    }

    /// The batch whose offsets the group holds.
    pub fn committed(&self) -> Option<u64> {
        self.group.offsets(&end_of(0)).into_values().next().map(|offset| offset as u64 - 1)
    }

    #[track_caller]
    pub fn wait_for(&self, batch: u64) {
        self.group.wait_for(&end_of(batch));
    }

    /// Finishes a batch, and waits until the group has it.
    #[track_caller]
    pub fn advance_to(&self, batch: u64) {
        self.finish(batch);
        self.wait_for(batch);
    }
}

fn end_of(batch: u64) -> Offsets {
    offsets(&TOPIC, &[batch as i64 + 1])
}

//! What Spark's listener reports of one query.

use std::sync::Arc;

use crate::listener::{RunState, Snapshot, SparkRates, Subscription};
use crate::problem::{Problem, Reason};

#[derive(Default)]
pub struct Reports {
    pub subscription: Option<Box<Subscription>>,
    /// The newest snapshot, and the batch that was finished when it came.
    noted: Option<Box<(Arc<Snapshot>, Option<u64>)>>,
}

impl Reports {
    pub fn of(subscription: Option<Box<Subscription>>) -> Self {
        Self { subscription, noted: None }
    }

    /// Never ends without a subscription.
    pub async fn changed(&self) {
        match &self.subscription {
            Some(subscription) => Box::pin(subscription.changed()).await,
            None => std::future::pending().await,
        }
    }

    pub fn newest(&self) -> Option<Arc<Snapshot>> {
        Some(self.subscription.as_ref()?.newest()?.0)
    }

    /// What the snapshot says the job died of, until a later batch shows that it runs again.
    pub fn job_failure(
        &mut self,
        snapshot: Option<Arc<Snapshot>>,
        finished: Option<u64>,
    ) -> Option<Box<Problem>> {
        if snapshot.as_ref().map(Arc::as_ptr) != self.noted.as_ref().map(|it| Arc::as_ptr(&it.0)) {
            self.noted = snapshot.map(|snapshot| Box::new((snapshot, finished)));
        }
        let (snapshot, finished_then) = self.noted.as_deref()?;
        let RunState::Failed(error) = &snapshot.state else { return None };
        let next = "See the driver's log, and restart the job";
        (*finished_then == finished).then(|| {
            Problem::new(Reason::JobFailed, format!("the job failed: {error}"), next).into()
        })
    }

    pub fn name_and_rates(&self) -> (Option<Arc<str>>, Option<Arc<SparkRates>>) {
        let newest = self.subscription.as_deref().and_then(Subscription::newest);
        newest.map_or((None, None), |(snapshot, is_live)| {
            let rates = snapshot.spark_rates.filter(|_| is_live);
            (snapshot.name.as_deref().map(Arc::from), rates.map(Arc::new))
        })
    }
}

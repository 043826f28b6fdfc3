//! What the handlers work with.

use std::sync::Arc;

use super::reports::Reports;
use crate::task::Registry;

pub struct Shared {
    pub registry: Arc<Registry>,
    pub reports: Reports,
    pub partition_metrics: bool,
}

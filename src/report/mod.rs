//! Where every job stands: the one model behind `lag`, the JSON route, the metrics and the page.

mod ages;
mod batches;
mod history;
mod json;
mod overview;
mod partition;
mod query;
mod reporter;
mod search;
mod time;
mod trend;

pub use batches::RecentBatches;
pub use json::to_json;
pub use overview::{Choice, Order, Report};
pub use partition::{Figures, PartitionStatus};
pub use query::{QueryState, QueryStatus};
pub use reporter::Reporter;
pub use time::Millis;
pub use trend::Direction;

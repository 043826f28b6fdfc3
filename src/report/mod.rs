//! Where every job stands: the one model behind `lag`, the JSON route, the metrics and the page.

mod history;
mod monitor;
mod partition;
mod query;
mod report;
mod search;
mod survey;
mod time;
mod trend;

pub use monitor::Monitor;
pub use partition::{Figures, PartitionStatus};
pub use query::{QueryStatus, State};
pub use report::{Choice, Report};
pub use time::Millis;
pub use trend::Direction;

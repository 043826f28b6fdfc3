//! Can the job be shown in a group? This is the only code that writes to one.

mod budget;
mod cadence;
mod destination;
mod forget;
mod group_state;
mod guard;
mod mark;
mod member;
mod seed;
mod sink;
mod stored;
#[cfg(test)]
mod tests;
mod window;
mod writer;

#[cfg(test)]
pub use cadence::{Cadence, Decision, Pace};
pub use destination::Destination;
pub use forget::forget;
pub use guard::{Guard, TakeOverPermit};
pub use mark::Mark;
#[cfg(test)]
pub use seed::Seed;
pub use stored::{GlobTag, Stored};
pub use writer::{Mode, Order, Stop, Urge, Writer};

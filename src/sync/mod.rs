//! Keeps each group in step with its checkpoint.

mod pacing;

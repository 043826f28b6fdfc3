//! Run with `scripts/test kubernetes`.

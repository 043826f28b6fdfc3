//! Run with `scripts/test image`.

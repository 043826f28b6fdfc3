//! When to commit.

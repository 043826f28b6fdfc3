//! The burrow suite.

//! The status suite.

//! The soak suite.

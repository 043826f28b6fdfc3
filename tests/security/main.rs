//! The security suite.

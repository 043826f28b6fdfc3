//! The kafka suite.

//! The stores suite.

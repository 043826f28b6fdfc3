//! The spark suite.

//! The Debian package under a real systemd. Run with `scripts/test systemd`.

#[path = "../support/mod.rs"]
mod support;

mod machine;
mod package;
mod service;

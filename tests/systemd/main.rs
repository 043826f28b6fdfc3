//! Run with `scripts/test systemd`.

//! The program against a broker that checks logins and ACLs. Run it with `scripts/test security`.
//!
//! Every run logs at trace level, and its output is searched for secrets.

#[path = "../support/mod.rs"]
mod support;

mod acls;
mod assertions;
mod check;
mod google;
mod http;
mod identity_provider;
mod job;
mod mechanisms;
mod properties;
mod refusals;
mod renewal;
mod retired;
mod secrets;
mod strimzi;

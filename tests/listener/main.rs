//! Spark's listener events, from real Spark and by hand.

#[path = "../support/mod.rs"]
mod support;

mod route;
mod spark;

use support::daemon::{self, Daemon};
use support::site::Site;
use support::stack;

const TOKEN: &str = "a-token-for-tests";

/// A daemon that takes events on `address`. `config` continues its `[listener]` table.
fn listen(address: &str, config: &str) -> Site {
    let file = tempfile::NamedTempFile::new_in(stack::dir()).unwrap().keep().unwrap().1;
    std::fs::write(&file, format!("[listener]\ntoken = '{TOKEN}'\n{config}")).unwrap();
    let mut command = daemon::command(&["run", "--listen", address, "--log-level", "trace"]);
    command.args(["--bootstrap-server", &stack::var("KAFKA_BOOTSTRAP"), "--config"]).arg(file);
    Site::of(Daemon::spawn(&mut command))
}

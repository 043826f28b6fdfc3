//! What the command line says, which beats everything else.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

#[derive(Clone, Debug, Default)]
pub struct Flags {
    pub config: Option<PathBuf>,
    pub checkpoints: Vec<String>,
    pub cluster: Option<String>,
    pub bootstrap_server: Option<String>,
    pub command_config: Option<PathBuf>,
    pub group: Option<String>,
    pub poll_interval: Option<Duration>,
    pub stall_after: Option<Duration>,
    pub take_over: bool,
    pub member: bool,
    pub listen: Option<SocketAddr>,
}

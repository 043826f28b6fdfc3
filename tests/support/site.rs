//! A daemon that listens.

use serde_json::Value;

use super::daemon::Daemon;
use super::http::{self, Response};
use super::wait::{eventually, eventually_eq};

pub struct Site {
    pub daemon: Daemon,
    pub address: String,
}

impl Site {
    pub fn start(arguments: &[&str]) -> Self {
        Self::of(Daemon::start(&[&["run", "--listen", "127.0.0.1:0"], arguments].concat()))
    }

    pub fn of(mut daemon: Daemon) -> Self {
        let line = daemon.wait_for_log(&["listening"]);
        let address = line.split_once("http://").unwrap().1.trim_end_matches('/').to_owned();
        Self { daemon, address }
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address)
    }

    pub fn get(&self, path: &str) -> Response {
        http::get(&self.url(path))
    }

    pub fn queries(&self) -> Vec<Value> {
        self.get("/api/v1/queries").json()["queries"].as_array().unwrap().clone()
    }

    /// Waits until some query is as wanted, and returns it.
    #[track_caller]
    pub fn wait_for(&self, what: &str, is_wanted: impl Fn(&Value) -> bool) -> Value {
        eventually(what, || self.queries().into_iter().find(&is_wanted))
    }

    #[track_caller]
    pub fn wait_for_states(&self, states: &[&str]) {
        let states = states.iter().map(|state| Value::from(*state)).collect();
        eventually_eq("the states", &states, || {
            self.queries().iter().map(|query| query["state"].clone()).collect::<Vec<_>>()
        });
    }
}

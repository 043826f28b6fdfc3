//! The kubelet's part: runs the daemon as a stored container says, and probes it.

use std::io::{Read, Write};
use std::net::TcpStream;

use serde_json::Value;

use crate::cluster::{items, named};
use crate::support::daemon::{self, Daemon};
use crate::support::wait::eventually_eq;

pub struct Container {
    pub daemon: Daemon,
    spec: Value,
    port: u64,
    address: String,
}

impl Container {
    /// `local` pairs the Pod's paths and hosts with what stands for them on this machine.
    pub fn start(spec: &Value, local: &[(&str, &str)]) -> Self {
        let port = spec["ports"][0]["containerPort"].as_u64().unwrap();
        let localise = |text: &Value| {
            let text = text.as_str().unwrap();
            let text = text.replace(&format!("--listen=:{port}"), "--listen=127.0.0.1:0");
            local.iter().fold(text, |text, (there, here)| text.replace(there, here))
        };
        assert_eq!(spec["command"], Value::Null, "the image's entry point is not used");
        let mut command = daemon::command(&[]);
        command.args(items(&spec["args"]).map(localise));
        for variable in items(&spec["env"]) {
            command.env(variable["name"].as_str().unwrap(), localise(&variable["value"]));
        }
        let mut daemon = Daemon::spawn(&mut command);
        let line = daemon.wait_for_log(&["listening", "http://127.0.0.1:"]);
        let address = line.split("http://").nth(1).unwrap().split(['/', '"', ' ']).next();
        Self { daemon, spec: spec.clone(), port, address: address.unwrap().into() }
    }

    /// Waits for a request such as a probe's `httpGet` to succeed.
    #[track_caller]
    pub fn expect_answer(&self, request: &Value) {
        let port = match request["port"].as_str() {
            Some(name) => &named(&self.spec["ports"], name)["containerPort"],
            None => &request["port"],
        };
        assert_eq!(port, self.port);
        let path = request["path"].as_str().unwrap();
        eventually_eq(path, &"200".to_owned(), || {
            let mut stream = TcpStream::connect(&self.address).unwrap();
            write!(stream, "GET {path} HTTP/1.0\r\nHost: 10.1.2.3:{port}\r\n\r\n").unwrap();
            let mut answer = String::new();
            stream.read_to_string(&mut answer).unwrap();
            answer.split(' ').nth(1).unwrap_or_default().to_owned()
        });
    }
}

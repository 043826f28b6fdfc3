//! Burrow's HTTP API.

use reqwest::Method;
use serde_json::Value;

use crate::support::wait::eventually;
use crate::support::{http, stack};

/// The name that the stack's Burrow gives its cluster.
pub const CLUSTER: &str = "main";

/// Returns the status code and the body.
pub fn request(method: &str, path: &str) -> (u16, Value) {
    let url = format!("http://{}{path}", stack::var("BURROW_ADDRESS"));
    let response = http::request(method.parse::<Method>().unwrap(), &url, None);
    (response.code, serde_json::from_str(&response.body).unwrap_or(Value::Null))
}

/// Burrow drops commits for a topic until it has sampled the topic's log ends.
pub fn wait_for_topic(topic: &str, partitions: usize) {
    eventually("Burrow to find the topic", || {
        let (_, body) = request("GET", &format!("/v3/kafka/{CLUSTER}/topic/{topic}"));
        (body["offsets"].as_array()?.len() == partitions).then_some(())
    });
}

/// Burrow's evaluation of a group.
#[derive(Debug)]
pub struct Verdict(Value);

impl Verdict {
    pub fn of(group: &str) -> Self {
        let (_, mut body) = request("GET", &format!("/v3/kafka/{CLUSTER}/consumer/{group}/lag"));
        Self(body["status"].take())
    }

    /// Whether the group is known, and `status` is that of each of its partitions.
    pub fn is(&self, status: &str) -> bool {
        !self.partitions().is_empty() && self.partitions().iter().all(|p| p["status"] == status)
    }

    pub fn has(&self, status: &str) -> bool {
        self.partitions().iter().any(|partition| partition["status"] == status)
    }

    pub fn has_full_window(&self) -> bool {
        self.0["complete"] == 1.0
    }

    pub fn lag(&self) -> u64 {
        self.0["totallag"].as_u64().unwrap()
    }

    /// The newest commit on the topic's first partition.
    pub fn offset(&self, topic: &str) -> Option<i64> {
        self.partitions().iter().find(|p| p["topic"] == topic)?["end"]["offset"].as_i64()
    }

    /// Changes with each commit.
    pub fn last_commit_time(&self) -> Option<i64> {
        self.partitions().first()?["end"]["timestamp"].as_i64()
    }

    fn partitions(&self) -> &[Value] {
        self.0["partitions"].as_array().map_or(&[], Vec::as_slice)
    }
}

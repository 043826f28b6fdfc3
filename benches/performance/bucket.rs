//! A bucket in MinIO, and a proxy in front of it that counts requests.

use std::process::Command;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::fleet::Observed;
use crate::support::kafka::Kafka;
use crate::support::proxy::Proxy;
use crate::support::{stack, unique};

/// What the folders of some queries begin with, and how many there are.
pub type Kind = (&'static str, u64);

/// Open to anyone, so that plain HTTP can fill it.
pub struct Bucket {
    pub endpoint: String,
    pub name: String,
    http: reqwest::Client,
    runtime: tokio::runtime::Runtime,
}

impl Bucket {
    pub fn new() -> Self {
        let name = unique("bench");
        stack::call(&["minio_mc", "mb", &format!("minio/{name}")]);
        stack::call(&["minio_mc", "anonymous", "set", "public", &format!("minio/{name}")]);
        Self {
            endpoint: stack::var("MINIO_ENDPOINT"),
            name,
            http: reqwest::Client::builder().no_proxy().build().unwrap(),
            runtime: tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap(),
        }
    }

    /// Writes a file for each of so many queries of a kind.
    pub fn put(&self, (kind, queries): Kind, file: &str, content: impl Fn() -> String) {
        for query in 0..queries {
            let url = format!("{}/{}/{kind}{query}/{file}", self.endpoint, self.name);
            self.send(|http| http.put(url).body(content()));
        }
    }

    /// A daemon on this glob, and the proxy that counts its requests.
    pub fn daemon(&self, kafka: &Kafka, glob: &str) -> (Command, CountingProxy) {
        let proxy = CountingProxy::start(self.endpoint.trim_start_matches("http://"));
        let mut command = Observed::command(kafka, &format!("s3://{}/{glob}", self.name));
        command.env("AWS_ENDPOINT_URL", &proxy.endpoint).env("AWS_ALLOW_HTTP", "true");
        command.env("AWS_ACCESS_KEY_ID", stack::var("MINIO_USER"));
        command.env("AWS_SECRET_ACCESS_KEY", stack::var("MINIO_PASSWORD"));
        (command, proxy)
    }

    fn send(&self, request: impl FnOnce(&reqwest::Client) -> reqwest::RequestBuilder) {
        let response = self.runtime.block_on(async { request(&self.http).send().await });
        response.unwrap().error_for_status().unwrap();
    }
}

pub struct CountingProxy {
    pub endpoint: String,
    /// The first line of each.
    pub requests: Arc<Mutex<Vec<String>>>,
    _proxy: Proxy,
}

pub struct Requests {
    pub reads: u64,
    pub lists: u64,
}

impl Requests {
    /// What so many times these requests cost at S3's prices.
    pub fn dollars(&self, times: f64) -> f64 {
        times * (0.4 * self.reads as f64 + 5.0 * self.lists as f64) / 1e6
    }
}

impl CountingProxy {
    pub fn start(server: &str) -> Self {
        let proxy = Proxy::start("127.0.0.1:0", server);
        let requests = Arc::<Mutex<Vec<_>>>::default();
        let seen = requests.clone();
        proxy.intercept(move |chunk| {
            let text = String::from_utf8_lossy(chunk);
            seen.lock().extend(text.lines().filter(|it| it.ends_with(" HTTP/1.1")).map(Into::into));
            None
        });
        Self { endpoint: format!("http://{}", proxy.address), requests, _proxy: proxy }
    }

    pub fn count(&self, kind: &str) -> Requests {
        let requests = self.requests.lock();
        let of_kind = requests.iter().filter(|line| line.contains(kind));
        let (lists, reads): (Vec<_>, Vec<_>) = of_kind.partition(|line| line.contains("list-type"));
        Requests { reads: reads.len() as u64, lists: lists.len() as u64 }
    }
}

//! Watching and answering what the daemon sends.

use std::sync::Arc;

use parking_lot::Mutex;
use percent_encoding::percent_decode;

use crate::support::proxy::Proxy;
use crate::support::wait::eventually;

/// A proxy to the host and port of a URL on loopback.
pub fn proxy_to(url: &str) -> Proxy {
    let port = url::Url::parse(url).unwrap().port().unwrap();
    Proxy::start("127.0.0.1:0", &format!("127.0.0.1:{port}"))
}

/// An answer. `head` is the status, then any header lines.
pub fn http(head: &str, body: &str) -> Option<String> {
    Some(format!(
        "HTTP/1.1 {head}\r\ncontent-length: {}\r\nconnection: close\r\n\r\n{body}",
        body.len()
    ))
}

/// What went through a proxy, as text. Paths can be read in HDFS's calls too.
#[derive(Clone, Default)]
pub struct Requests(Arc<Mutex<Vec<String>>>);

impl Requests {
    pub fn record(proxy: &Proxy) -> Self {
        Self::answer(proxy, |_| None)
    }

    /// Also answers in the server's place, where `answer` gives something.
    pub fn answer(
        proxy: &Proxy,
        mut answer: impl FnMut(&str) -> Option<String> + Send + 'static,
    ) -> Self {
        let requests = Self::default();
        let seen = requests.clone();
        proxy.intercept(move |bytes| {
            let request = percent_decode(bytes).decode_utf8_lossy();
            seen.0.lock().push(request.to_string());
            answer(&request).map(String::into_bytes)
        });
        requests
    }

    pub fn all(&self) -> Vec<String> {
        self.0.lock().clone()
    }

    pub fn count(&self, part: &str) -> usize {
        self.0.lock().iter().filter(|request| request.contains(part)).count()
    }

    /// Waits for `more` further requests that hold `part`.
    #[track_caller]
    pub fn wait_for(&self, more: usize, part: &str) {
        let target = self.count(part) + more;
        eventually(&format!("requests with {part:?}"), || {
            (self.count(part) >= target).then_some(())
        });
    }
}

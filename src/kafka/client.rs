//! One librdkafka client, and the two threads that serve it.

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::metadata::Metadata;
use rdkafka::types::RDKafkaErrorCode as Code;

use super::ffi::{Handle, Reply, Request};
use super::security::{self, ClientSettings, Context};
use crate::problem::Problem;

/// Short, so that a frozen broker is given up in time to find its successor.
pub const REQUEST_TIMEOUT: Duration = Duration::from_secs(4);

/// How soon the threads notice that the client was dropped.
const POLL: Duration = Duration::from_millis(500);

/// The user's properties beat all of these settings.
pub fn consumer(
    settings: &ClientSettings,
    group: &str,
    more: &[(&str, &str)],
) -> Result<BaseConsumer<Context>, Problem> {
    let common = [
        ("group.id", group),
        ("client.id", env!("CARGO_PKG_NAME")),
        ("enable.metrics.push", "false"),
        ("reconnect.backoff.max.ms", "2000"),
        ("socket.keepalive.enable", "true"),
        ("socket.nagle.disable", "true"),
        // A request's own time-out leaves a half-dead connection open for these.
        ("socket.timeout.ms", "5000"),
        ("api.version.request.timeout.ms", "4000"),
        ("socket.connection.setup.timeout.ms", "10000"),
    ];
    settings.create_client(&[&common, more].concat())
}

pub struct Client {
    handle: Arc<Handle<Context>>,
    alive: Arc<()>,
}

impl Client {
    /// The client never joins `idle_group`. Asking for its coordinator is what makes a new
    /// cluster create its offsets topic.
    pub fn new(settings: &ClientSettings, idle_group: &str) -> Result<Self, Problem> {
        let consumer = consumer(settings, idle_group, &[])?;
        let client = Self { handle: Arc::new(Handle::new(consumer)), alive: Arc::new(()) };
        client.serve("kafka-replies", |handle| handle.deliver_reply(POLL));
        client.serve("kafka-events", |handle| _ = security::poll(&handle.consumer, POLL));
        Ok(client)
    }

    pub fn context(&self) -> &Context {
        self.handle.consumer.context()
    }

    /// Sends at once; the future only waits.
    pub fn send(
        &self,
        request: &Request,
        broker: i32,
    ) -> impl Future<Output = Result<Reply, Code>> + use<> {
        let reply = self.handle.send(request, broker, REQUEST_TIMEOUT);
        async { reply.await.unwrap_or(Err(Code::BrokerDestroy)) }
    }

    /// Asks any broker. This is also how librdkafka learns that a broker is back.
    pub async fn metadata(&self, topic: &'static str) -> Option<Metadata> {
        let handle = self.handle.clone();
        let fetch = move || handle.consumer.fetch_metadata(Some(topic), REQUEST_TIMEOUT).ok();
        tokio::task::spawn_blocking(fetch).await.ok().flatten()
    }

    /// Closing a client blocks, so that too is left to the last of these threads.
    fn serve(&self, name: &str, step: fn(&Handle<Context>)) {
        let (handle, alive) = (self.handle.clone(), Arc::downgrade(&self.alive));
        let serve = move || {
            while alive.strong_count() > 0 {
                step(&handle);
            }
        };
        thread::Builder::new().name(name.into()).spawn(serve).expect("a thread can be started");
    }
}

//! One librdkafka client, and the two threads that serve it.

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use parking_lot::Mutex;
use rdkafka::consumer::{BaseConsumer, Consumer};
use tokio::sync::oneshot;

use super::code::{Code, Known, Named};
use super::ffi::{self, Handle, Metadata, Reply, Request};
use super::security::{self, ClientSettings, Context};
use crate::problem::Problem;

/// Short, so that a frozen broker is given up in time to find its successor.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(4);
/// A broker gives a lookup in remote storage 30 s. To give up sooner would leave it running there.
const LOOKUP_BY_TIME_TIMEOUT: Duration = Duration::from_secs(35);
const CONNECTION_TIMEOUT: Duration = Duration::from_secs(10);

/// How soon the threads notice that the client was dropped.
const POLL: Duration = Duration::from_secs(1);

/// What a client is used for.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// Commits, being a member, and the questions that a broker answers from memory.
    Prompt,
    /// Lookups by time, which may read a disk or remote storage.
    ByTime,
}

impl Purpose {
    /// How long a request may take.
    pub fn timeout(self, settings: &ClientSettings) -> Duration {
        let timeout = settings.request_timeout().unwrap_or(REQUEST_TIMEOUT);
        if self == Self::ByTime { timeout.max(LOOKUP_BY_TIME_TIMEOUT) } else { timeout }
    }
}

/// The user's properties beat all of these settings.
pub fn consumer(
    settings: &ClientSettings,
    purpose: Purpose,
    group: &str,
    more: &[(&str, &str)],
) -> Result<BaseConsumer<Context>, Problem> {
    let greeting = Purpose::Prompt.timeout(settings).max(REQUEST_TIMEOUT);
    let socket = purpose.timeout(settings).max(REQUEST_TIMEOUT) + Duration::from_secs(1);
    let [socket, setup, greeting] = [socket, greeting.max(CONNECTION_TIMEOUT), greeting]
        .map(|time| time.as_millis().to_string());
    let common = [
        ("group.id", group),
        ("client.id", env!("CARGO_PKG_NAME")),
        ("enable.metrics.push", "false"),
        ("reconnect.backoff.max.ms", "2000"),
        ("socket.keepalive.enable", "true"),
        ("socket.nagle.disable", "true"),
        // A request's own time-out leaves a half-dead connection open for these.
        ("socket.timeout.ms", &socket),
        ("api.version.request.timeout.ms", &greeting),
        ("socket.connection.setup.timeout.ms", &setup),
    ];
    settings.create_client(&[&common, more].concat())
}

pub struct Client {
    handle: Arc<Handle<Context>>,
    timeout: Duration,
    cluster_id: Mutex<String>,
    alive: Arc<()>,
}

impl Client {
    /// The client never joins `idle_group`. Asking for its coordinator is what makes a new
    /// cluster create its offsets topic.
    pub fn new(
        settings: &ClientSettings,
        purpose: Purpose,
        idle_group: &str,
    ) -> Result<Self, Problem> {
        let handle = Arc::new(Handle::new(consumer(settings, purpose, idle_group, &[])?));
        let timeout = purpose.timeout(settings);
        let client = Self { handle, timeout, cluster_id: Mutex::default(), alive: Arc::new(()) };
        client.serve("kafka-replies", |handle| handle.deliver_reply(POLL))?;
        client.serve("kafka-events", |handle| _ = security::poll(&handle.consumer, POLL))?;
        Ok(client)
    }

    pub fn context(&self) -> &Context {
        self.handle.consumer.context()
    }

    pub async fn send(&self, request: &Request<'_>, broker: i32) -> Result<Reply, Code> {
        self.handle
            .send(request, broker, self.timeout)
            .await
            .unwrap_or(Err(Known(Named::BrokerDestroy)))
    }

    /// Asks any broker about the brokers and the topic of groups' offsets. This is also how
    /// librdkafka learns that a broker is back.
    pub async fn metadata(&self) -> Option<Metadata> {
        let timeout = self.timeout;
        self.blocking(move |client| ffi::metadata(client, "__consumer_offsets", timeout)).await?
    }

    pub async fn group_names(&self) -> Result<Vec<String>, Code> {
        // Every broker must be reached, and may have thousands of groups.
        let timeout = self.timeout * 5;
        let names = self.blocking(move |client| ffi::group_names(client, timeout)).await;
        names.unwrap_or(Err(Known(Named::BrokerDestroy)))
    }

    /// Unlike `metadata`, this needs no ACL, and so leaves no refusal in a broker's log.
    pub async fn wait_for_cluster_id(&self) {
        let timeout = self.timeout.max(CONNECTION_TIMEOUT);
        self.blocking(move |client| ffi::cluster_id(client, timeout)).await;
    }

    /// As last heard, and whether that is another than at the last call.
    pub fn cluster_id(&self) -> Option<(String, bool)> {
        let id = ffi::cluster_id(self.handle.consumer.client(), Duration::ZERO)?;
        let is_new = std::mem::replace(&mut *self.cluster_id.lock(), id.clone()) != id;
        Some((id, is_new))
    }

    /// Not on tokio's blocking pool: the program would wait for that call before it exits.
    async fn blocking<T: Send + 'static>(
        &self,
        call: impl FnOnce(&rdkafka::client::Client<Context>) -> T + Send + 'static,
    ) -> Option<T> {
        let (handle, (sender, answer)) = (self.handle.clone(), oneshot::channel());
        spawn("kafka-call", move || _ = sender.send(call(handle.consumer.client()))).ok()?;
        answer.await.ok()
    }

    /// Closing a client blocks, so that too is left to the last of these threads.
    fn serve(&self, name: &str, step: fn(&Handle<Context>)) -> Result<(), Problem> {
        let (handle, alive) = (self.handle.clone(), Arc::downgrade(&self.alive));
        spawn(name, move || {
            while alive.strong_count() > 0 {
                step(&handle);
            }
        })
    }
}

pub fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> Result<(), Problem> {
    thread::Builder::new().name(name.into()).spawn(work).map(drop).map_err(|error| {
        Problem::configuration(
            format!("cannot start a thread: {error}"),
            "Raise this process's limit on threads, or lower max_members",
        )
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::secret::Secret;

    #[test]
    fn request_timeout_ms_sets_every_deadline_but_cuts_no_lookup_by_time_short() {
        for (millis, seconds) in
            [(None, [4, 35]), (Some("2000"), [2, 35]), (Some("60000"), [60, 60])]
        {
            let keys = millis.map(|millis| ("request.timeout.ms".into(), Secret::new(millis)));
            let settings =
                ClientSettings::resolve(Some("127.0.0.1:1"), None, &keys.into_iter().collect())
                    .unwrap();
            assert_eq!(
                [Purpose::Prompt, Purpose::ByTime].map(|it| it.timeout(&settings).as_secs()),
                seconds
            );
        }
    }
}

//! One client's connections to a cluster's brokers.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::net::TcpStream;
use tokio::sync::{Notify, watch};
use tokio::time::{sleep, timeout};

use super::brokers::Brokers;
use super::client::{Client, Purpose};
use super::code::Code;
use super::errors;
use super::ffi::{Metadata, Reply};
use super::security::{ClientSettings, Context};
use crate::problem::{Problem, Reason};

const REFRESH_EVERY: Duration = Duration::from_secs(60);
const REFRESH_AT_MOST_EVERY: Duration = Duration::from_millis(500);
/// How long a silent broker's port has to refuse a connection, and the pause if it does.
const PROBE_TIME: Duration = Duration::from_millis(500);

pub struct Connection {
    client: Client,
    bootstrap_server: String,
    pub brokers: Mutex<Brokers>,
    /// `None` until the first attempt ends; `true` for good once one has worked.
    was_reached: watch::Sender<Option<bool>>,
    refresh: Notify,
}

impl Connection {
    /// Does not wait for the network. `idle_group` is any group that the ACLs let us describe.
    /// The caller must run [`Self::follow_brokers`] for as long as it uses the connection.
    pub fn new(
        settings: &ClientSettings,
        purpose: Purpose,
        idle_group: &str,
    ) -> Result<Arc<Self>, Problem> {
        Ok(Arc::new(Self {
            client: Client::new(settings, purpose, idle_group)?,
            bootstrap_server: settings.bootstrap_server().into(),
            brokers: Mutex::default(),
            was_reached: watch::Sender::new(None),
            refresh: Notify::new(),
        }))
    }

    /// Waits for the first attempt to reach a broker and log in.
    pub async fn reach(&self) -> Result<(), Problem> {
        let mut was_reached = self.was_reached.subscribe();
        let reached =
            was_reached.wait_for(Option::is_some).await.is_ok_and(|state| *state == Some(true));
        if reached { Ok(()) } else { Err(self.silence()) }
    }

    /// Waits for room in the broker's window, then for the reply to what `send` sends.
    pub async fn ask<F>(&self, broker: i32, send: impl FnOnce(&Client) -> F) -> Result<Reply, Code>
    where
        F: Future<Output = Result<Reply, Code>>,
    {
        let window = self.brokers.lock().window(broker).ok_or(Code::BROKER_DESTROY)?;
        let _place = window.acquire().await.map_err(|_| Code::BROKER_DESTROY)?;
        let reply = if self.is_still_refusing(broker).await {
            sleep(PROBE_TIME).await;
            Err(Code::BROKER_TRANSPORT_FAILURE)
        } else {
            send(&self.client).await
        };
        if reply.as_ref().is_err_and(|code| errors::is_silence(*code)) {
            self.brokers.lock().fell_silent(broker);
            self.refresh_soon();
        } else {
            self.brokers.lock().answered(broker);
            self.client.context().connected();
        }
        reply
    }

    /// While a request waits for a broker that refuses connections, librdkafka reconnects without
    /// any pause. So a broker that fell silent gets no request until its port is open.
    async fn is_still_refusing(&self, broker: i32) -> bool {
        let address = {
            let brokers = self.brokers.lock();
            brokers.address(broker).filter(|_| !brokers.is_answering(broker)).map(str::to_owned)
        };
        let Some(address) = address else { return false };
        matches!(timeout(PROBE_TIME, TcpStream::connect(address)).await, Ok(Err(_)))
    }

    pub async fn group_names(&self) -> Result<Vec<String>, Problem> {
        self.reach().await?;
        let names = self.client.group_names().await;
        names.map_err(|code| {
            errors::unavailable(&format!("not every broker listed its groups: {code}"))
        })
    }

    pub fn context(&self) -> &Context {
        self.client.context()
    }

    pub fn refresh_soon(&self) {
        self.refresh.notify_one();
    }

    /// Notes a broker that an answer has named, so that it can be asked at once.
    pub fn hear_of(&self, broker: i32) {
        if self.brokers.lock().add(broker) {
            self.refresh_soon();
        }
    }

    pub fn refuses_login(&self) -> bool {
        self.client
            .context()
            .diagnosis()
            .is_some_and(|problem| problem.reason == Reason::KafkaLogin)
    }

    /// Why no answer came, as far as the connection attempts tell.
    pub fn silence(&self) -> Problem {
        self.client.context().diagnosis().unwrap_or_else(|| {
            errors::unavailable(&format!(
                "Kafka at {} did not answer in time",
                self.bootstrap_server
            ))
        })
    }

    pub fn explain_about_topics(&self, code: Code) -> Problem {
        if errors::is_silence(code) {
            self.silence()
        } else {
            errors::other("Kafka cannot tell about its topics", code)
        }
    }

    pub async fn follow_brokers(self: Arc<Self>) {
        loop {
            let metadata = self.client.metadata("__consumer_offsets").await;
            // Each refusal is a line in the broker's audit log. So then only a failure, or a leader
            // that is new to us, asks again.
            let refusal = Err(Code::TOPIC_AUTHORIZATION_FAILED);
            let is_refused = metadata.as_ref().is_some_and(|metadata| metadata.leaders == refusal);
            let reached = metadata.is_some_and(|metadata| self.learn(metadata));
            self.was_reached.send_modify(|was| *was = Some(reached || *was == Some(true)));
            sleep(REFRESH_AT_MOST_EVERY).await;
            if reached && is_refused {
                self.refresh.notified().await;
            } else if reached {
                let _ = timeout(REFRESH_EVERY, self.refresh.notified()).await;
            }
        }
    }

    /// A cluster that is starting lists no broker.
    fn learn(&self, Metadata { brokers, leaders }: Metadata) -> bool {
        let brokers: BTreeMap<_, _> = brokers.into_iter().filter(|(id, _)| *id >= 0).collect();
        if brokers.is_empty() {
            return false;
        }
        self.brokers.lock().update(brokers, leaders.unwrap_or_default());
        self.client.context().connected();
        true
    }
}

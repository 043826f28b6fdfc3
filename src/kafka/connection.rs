//! One lane to a cluster's brokers. Its requests wait behind no other lane's.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures::future::{join_all, select_ok};
use parking_lot::Mutex;
use tokio::net::TcpStream;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::task::AbortOnDropHandle;
use tracing::{info, warn};

use super::bootstrap::Bootstrap;
use super::brokers::Brokers;
use super::client::{Client, Purpose};
use super::code::{Code, Known, Named};
use super::errors;
use super::ffi::{Metadata, Reply, Request};
use super::open_files::Reservation;
use super::security::Context;
use crate::panics::spawn_vital;
use crate::problem::Problem;

const REFRESH_EVERY: Duration = Duration::from_secs(60);
const REFRESH_AT_MOST_EVERY: Duration = Duration::from_millis(500);
/// How long a silent broker's port has to refuse a connection, and the pause if it does.
const PROBE_TIME: Duration = Duration::from_millis(500);
const SECOND_BROKER_AFTER: Duration = Duration::from_secs(1);
/// Unless the user asks for more. Each costs some threads, and open files for every broker.
const MOST_CLIENTS: usize = 8;
/// The clients that a crowd called for are closed after this long without one.
const CALM: Duration = Duration::from_secs(300);

pub struct Connection {
    pub bootstrap: Arc<Bootstrap>,
    /// It is the one that learns the brokers, and why they do not answer.
    pub first: Arc<Client>,
    /// A broker serves one request at a time on each connection, so a slow one needs several.
    clients: Mutex<Vec<Arc<Client>>>,
    pub brokers: Mutex<Brokers>,
    /// `None` until the first attempt ends; `true` for good once one has worked.
    was_reached: watch::Sender<Option<bool>>,
    refresh: Notify,
    crowd: Notify,
}

impl Connection {
    /// Does not wait for the network. It can be used for as long as the handle is kept.
    pub fn open(
        bootstrap: &Arc<Bootstrap>,
        purpose: Purpose,
    ) -> Result<(Arc<Self>, AbortOnDropHandle<()>), Problem> {
        let first = Arc::new(bootstrap.client(purpose)?);
        let connection = Arc::new(Self {
            bootstrap: bootstrap.clone(),
            clients: Mutex::new(vec![first.clone()]),
            first,
            brokers: Mutex::default(),
            was_reached: watch::Sender::new(None),
            refresh: Notify::new(),
            crowd: Notify::new(),
        });
        Ok((connection.clone(), spawn_vital(connection.follow_brokers())))
    }

    /// Waits for the first attempt to reach a broker and log in.
    pub async fn reach(&self) -> Result<(), Problem> {
        let mut was_reached = self.was_reached.subscribe();
        let reached =
            was_reached.wait_for(Option::is_some).await.is_ok_and(|state| *state == Some(true));
        if reached { self.bootstrap.check(&self.first) } else { Err(self.silence()) }
    }

    /// Waits for room in the broker's window, then for the reply.
    pub async fn ask(&self, broker: i32, request: &Request<'_>) -> Result<Reply, Code> {
        let window = self.brokers.lock().window(broker).ok_or(Known(Named::BrokerDestroy))?;
        let _place = window.acquire().await.map_err(|_| Known(Named::BrokerDestroy))?;
        let (index, _load) = self.brokers.lock().idlest_client(broker).unwrap_or_default();
        let client = self.clients.lock().get(index).unwrap_or(&self.first).clone();
        let sent_at = Instant::now();
        let reply = if self.is_still_refusing(broker).await {
            sleep(PROBE_TIME).await;
            Err(Known(Named::BrokerTransportFailure))
        } else {
            client.send(request, broker).await
        };
        let mut brokers = self.brokers.lock();
        if reply.as_ref().is_err_and(|code| errors::is_silence(*code)) {
            brokers.fell_silent(broker);
            self.refresh_soon();
        } else {
            brokers.answered(broker, sent_at.elapsed());
            self.context().connected();
        }
        if brokers.is_crowded(broker) {
            self.crowd.notify_waiters();
        }
        reply
    }

    /// For a question that every broker can answer. A second one is asked if the first is late, so
    /// that a frozen broker costs no whole time-out.
    pub async fn ask_any(&self, request: &Request<'_>, first: Option<i32>) -> Result<Reply, Code> {
        self.reach().await.map_err(|_| Known(Named::AllBrokersDown))?;
        let brokers = self.brokers.lock().in_order(&[first]).into_iter();
        let asks = brokers.zip([Duration::ZERO, SECOND_BROKER_AFTER]).map(|(broker, delay)| {
            Box::pin(async move {
                sleep(delay).await;
                self.ask(broker, request).await
            })
        });
        Ok(select_ok(asks).await?.0)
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

    pub fn context(&self) -> &Context {
        self.first.context()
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

    /// Why no answer came, as far as the connection attempts tell.
    pub fn silence(&self) -> Problem {
        let known = self.bootstrap.check(&self.first).err().or_else(|| self.context().diagnosis());
        known.unwrap_or_else(|| {
            let servers = self.bootstrap.settings.bootstrap_server();
            errors::unavailable(&format!("Kafka at {servers} did not answer in time"))
        })
    }

    pub fn explain_about_topics(&self, code: Code) -> Problem {
        if errors::is_silence(code) {
            self.silence()
        } else {
            errors::other("Kafka cannot tell about its topics", code)
        }
    }

    async fn follow_brokers(self: Arc<Self>) {
        loop {
            let clients = self.clients.lock().clone();
            let all = join_all(clients.into_iter().map(|it| async move { it.metadata().await }));
            let metadata = all.await.swap_remove(0);
            // Each refusal is a line in the broker's audit log. So then only a failure, or a leader
            // that is new to us, asks again.
            let refusal = Err(Known(Named::TopicAuthorizationFailed));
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
        let addresses: BTreeMap<_, _> = brokers.into_iter().filter(|(id, _)| *id >= 0).collect();
        if addresses.is_empty() {
            return false;
        }
        let _ = self.bootstrap.check(&self.first);
        self.context().connected();
        let mut brokers = self.brokers.lock();
        brokers.lack_offsets_topic = leaders == Err(Known(Named::UnknownTopicOrPartition));
        brokers.update(addresses, leaders.unwrap_or_default());
        true
    }

    /// Adds a client whenever a broker is crowded. Not for a lane that looks up offsets, since each
    /// client would have its own idea of the leaders.
    pub async fn follow_load(self: Arc<Self>, least: usize) {
        let (mut files, mut has_warned) = (Vec::new(), false);
        loop {
            let count = files.len() + 1;
            if count >= least && timeout(CALM, self.crowd.notified()).await.is_err() {
                has_warned = false;
                if count > least {
                    files.truncate(least - 1);
                    self.brokers.lock().keep_clients(least);
                    self.clients.lock().truncate(least);
                }
            } else if count < least.max(MOST_CLIENTS)
                && let Some(reservation) = self.add_client().await
            {
                files.push(reservation);
                info!(connections = count + 1, "opened another connection to each broker");
            } else {
                if count >= least && !std::mem::replace(&mut has_warned, true) {
                    let what = "a broker is too slow for so many groups, so repeats are put off";
                    warn!(connections = count, "{what}. If this lasts, raise connections");
                }
                sleep(REFRESH_EVERY).await;
            }
        }
    }

    async fn add_client(&self) -> Option<Reservation> {
        self.reach().await.ok()?;
        let brokers = self.brokers.lock().count();
        let files = Reservation::for_client(&self.bootstrap.settings, brokers).ok()?;
        let client = self.bootstrap.client(Purpose::Prompt).ok()?;
        client.metadata().await?;
        self.bootstrap.check(&client).and_then(|()| self.bootstrap.check(&self.first)).ok()?;
        self.clients.lock().push(Arc::new(client));
        self.brokers.lock().add_client();
        Some(files)
    }
}

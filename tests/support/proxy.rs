//! A loopback TCP proxy that misbehaves on demand.

use std::io;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::watch;

const CHUNK: usize = 64 << 10;
const UNAVAILABLE: &[u8] =
    b"HTTP/1.1 503 Service Unavailable\r\ncontent-length: 0\r\nconnection: close\r\n\r\n";

/// What happens to a request, on old connections too.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    Pass,
    /// Answered with HTTP 503.
    Error,
    /// Held until the mode changes, as by a frozen server.
    Hang,
    /// Never answered, even after the mode changes, as when a firewall has forgotten the connection.
    Swallow,
    Reset,
    /// Passed on after this long.
    Slow(Duration),
}

pub struct Proxy {
    pub address: SocketAddr,
    state: Arc<State>,
    _runtime: Runtime,
}

type Hook = Box<dyn FnMut(&[u8]) -> Option<Vec<u8>> + Send>;

struct State {
    server: Mutex<SocketAddr>,
    hook: Mutex<Hook>,
    replacement: OnceLock<[&'static str; 2]>,
    mode: watch::Sender<Mode>,
    spoiled: AtomicUsize,
}

impl Proxy {
    /// `listen` may have port 0.
    pub fn start(listen: &str, server: &str) -> Self {
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let listener = runtime.block_on(TcpListener::bind(listen)).unwrap();
        let address = listener.local_addr().unwrap();
        let state = Arc::new(State {
            server: Mutex::new(server.parse().unwrap()),
            hook: Mutex::new(Box::new(|_| None)),
            replacement: OnceLock::new(),
            mode: watch::Sender::new(Mode::Pass),
            spoiled: 0.into(),
        });
        let shared = state.clone();
        runtime.spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(relay(client, shared.clone()));
            }
        });
        Self { address, state, _runtime: runtime }
    }

    pub fn set(&self, mode: Mode) {
        self.state.spoiled.store(0, Ordering::Relaxed);
        self.state.mode.send_replace(mode);
    }

    /// For new connections, as when a name is pointed at another server.
    pub fn lead_to(&self, server: &str) {
        *self.state.server.lock() = server.parse().unwrap();
    }

    /// Shows `hook` each chunk that a client sends, whatever the mode. If it returns bytes, they
    /// are the answer, and the server hears no more of that connection.
    pub fn intercept(&self, hook: impl FnMut(&[u8]) -> Option<Vec<u8>> + Send + 'static) {
        *self.state.hook.lock() = Box::new(hook);
    }

    /// For a server that answers in text. The two must be of one length.
    pub fn replace_in_answers(&self, from: &'static str, to: &'static str) {
        self.state.replacement.set([from, to]).unwrap();
    }

    /// How many requests the present mode has kept from the server.
    pub fn spoiled(&self) -> usize {
        self.state.spoiled.load(Ordering::Relaxed)
    }
}

async fn relay(mut client: TcpStream, state: Arc<State>) -> io::Result<()> {
    let server = *state.server.lock();
    let mut server = TcpStream::connect(server).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let (mut request, mut answer) = (Vec::with_capacity(CHUNK), Vec::with_capacity(CHUNK));
    loop {
        let length = tokio::select! {
            length = client.read_buf(&mut request) => length?,
            length = server.read_buf(&mut answer) => length?,
        };
        if length == 0 {
            return Ok(());
        }
        if let Some([from, to]) = state.replacement.get() {
            answer = String::from_utf8_lossy(&answer).replace(from, to).into();
        }
        client.write_all(&answer).await?;
        answer.clear();
        answer.reserve(CHUNK);
        if request.is_empty() {
            continue;
        }
        let intercepted = state.hook.lock()(&request);
        if let Some(answer) = intercepted {
            client.write_all(&answer).await?;
            return ignore(client).await;
        }
        let mode = *state.mode.borrow();
        if mode != Mode::Pass {
            state.spoiled.fetch_add(1, Ordering::Relaxed);
        }
        match mode {
            Mode::Pass => {}
            Mode::Hang => drop(state.mode.subscribe().wait_for(|mode| *mode != Mode::Hang).await),
            Mode::Error => {
                client.write_all(UNAVAILABLE).await?;
                return ignore(client).await;
            }
            Mode::Swallow => return ignore(client).await,
            Mode::Reset => return client.set_zero_linger(),
            Mode::Slow(delay) => tokio::time::sleep(delay).await,
        }
        server.write_all(&request).await?;
        request.clear();
    }
}

async fn ignore(mut client: TcpStream) -> io::Result<()> {
    tokio::io::copy(&mut client, &mut tokio::io::sink()).await.map(drop)
}

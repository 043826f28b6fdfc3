//! Accepts connections, and cuts off those that are slow, oversized or too many.

use std::collections::VecDeque;
use std::io::ErrorKind;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use rustix::process::{Resource, getrlimit};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;
use tracing::{debug, info};

use super::routes;
use crate::config::Config;
use crate::panics::spawn_vital;
use crate::problem::Problem;
use crate::report::Reporter;
use crate::task::Registry;

const MOST_CONNECTIONS: usize = 128;
/// Enough for a probe and a scrape side by side, however few file descriptors there are.
const FEWEST_CONNECTIONS: usize = 4;
const MOST_HEAD_BYTES: usize = 32 * 1024;
const HEAD_TIMEOUT: Duration = Duration::from_secs(5);
/// A connection serves one request, so this bounds slow bodies and slow readers alike.
const CONNECTION_TIMEOUT: Duration = Duration::from_secs(30);
const PAUSE_AFTER_FAILED_ACCEPT: Duration = Duration::from_millis(100);

pub struct Server {
    listener: TcpListener,
    partition_metrics: bool,
}

impl Server {
    /// `None` unless the configuration asks to listen.
    pub async fn bind(config: &Config) -> Result<Option<Self>, Problem> {
        let Some(address) = config.listen else { return Ok(None) };
        let listener = TcpListener::bind(address).await.map_err(|error| {
            let next = match error.kind() {
                ErrorKind::AddrInUse => "Stop what uses that port, or give --listen another",
                ErrorKind::PermissionDenied => "Give --listen a port above 1023, such as 9464",
                _ => "Give --listen an address of this machine, such as 127.0.0.1:9464 or :9464",
            };
            Problem::configuration(format!("cannot listen on {address}: {error}"), next)
        })?;
        info!(url = %format!("http://{}/", listener.local_addr().unwrap_or(address)), "listening");
        Ok(Some(Self { listener, partition_metrics: config.partition_metrics }))
    }

    /// Serves until the result is dropped.
    pub fn serve(self, registry: Arc<Registry>, reporter: Arc<Reporter>) -> AbortOnDropHandle<()> {
        *registry.listening.lock() = self.listener.local_addr().ok();
        let router = routes::router(registry, reporter, self.partition_metrics);
        spawn_vital(accept(self.listener, router))
    }
}

async fn accept(listener: TcpListener, router: Router) {
    let mut connections = VecDeque::<AbortOnDropHandle<()>>::new();
    let most = most_connections();
    loop {
        match listener.accept().await {
            Ok((stream, _)) => {
                connections.retain(|connection| !connection.is_finished());
                // The oldest gives way, so that idle connections cannot lock out a health probe.
                if connections.len() == most
                    && let Some(oldest) = connections.pop_front()
                {
                    oldest.abort();
                    // Its socket is open until its task has ended, and a flood would outrun that.
                    let _ = oldest.await;
                }
                let connection = tokio::spawn(answer(stream, router.clone()));
                connections.push_back(AbortOnDropHandle::new(connection));
            }
            Err(error) => {
                debug!(%error, "cannot accept a connection");
                sleep(PAUSE_AFTER_FAILED_ACCEPT).await;
            }
        }
    }
}

/// An eighth of the process's file descriptors. The queries need the rest.
fn most_connections() -> usize {
    let files = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX) as usize;
    (files / 8).clamp(FEWEST_CONNECTIONS, MOST_CONNECTIONS)
}

async fn answer(stream: TcpStream, router: Router) {
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(HEAD_TIMEOUT)
        .max_buf_size(MOST_HEAD_BYTES)
        .keep_alive(false)
        .serve_connection(TokioIo::new(stream), TowerToHyperService::new(router));
    match timeout(CONNECTION_TIMEOUT, connection).await {
        Ok(Ok(())) => {}
        Ok(Err(error)) => debug!(%error, "dropped a connection"),
        Err(_) => debug!("dropped a connection that took too long"),
    }
}

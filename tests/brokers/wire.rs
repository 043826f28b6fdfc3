//! A proxy in front of a real broker that can hold up or rewrite single answers.
//!
//! Like a broker, it serves one request at a time on each connection. It knows just enough of the
//! protocol for the request versions that the daemon uses with Kafka 4.

use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;

use bytes::Buf;

pub const LIST_OFFSETS: i16 = 2;
pub const METADATA: i16 = 3;
pub const OFFSET_COMMIT: i16 = 8;
pub const OFFSET_FETCH: i16 = 9;
pub const FIND_COORDINATOR: i16 = 10;
pub const API_VERSIONS: i16 = 18;
pub const DELETE_GROUPS: i16 = 42;

pub struct Exchange {
    /// Tells one of the client's connections from another.
    pub connection: usize,
    pub api: i16,
    request: Vec<u8>,
    /// The broker's answer. The client gets it when the hook returns.
    pub answer: Vec<u8>,
}

/// Serves until the process ends, and gives the address to bootstrap from.
pub fn proxy(broker: &str, hook: impl Fn(&mut Exchange) + Send + Sync + 'static) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (address, broker) = (listener.local_addr().unwrap().to_string(), broker.to_owned());
    let addresses = [broker.clone(), address.clone()];
    let hook = Arc::new(move |exchange: &mut Exchange| {
        exchange.advertise(&addresses[0], &addresses[1]);
        hook(exchange);
    });
    thread::spawn(move || {
        for (connection, client) in listener.incoming().flatten().enumerate() {
            let (broker, hook) = (broker.clone(), hook.clone());
            thread::spawn(move || relay(client, &broker, connection, &*hook));
        }
    });
    address
}

fn relay(
    mut client: TcpStream,
    broker: &str,
    connection: usize,
    hook: &dyn Fn(&mut Exchange),
) -> io::Result<()> {
    let mut broker = TcpStream::connect(broker)?;
    loop {
        let request = receive(&mut client)?;
        send(&mut broker, &request)?;
        let (api, answer) = (request.as_slice().get_i16(), receive(&mut broker)?);
        let mut exchange = Exchange { connection, api, request, answer };
        hook(&mut exchange);
        send(&mut client, &exchange.answer)?;
    }
}

fn receive(stream: &mut TcpStream) -> io::Result<Vec<u8>> {
    let mut length = [0; 4];
    stream.read_exact(&mut length)?;
    let mut frame = vec![0; u32::from_be_bytes(length) as usize];
    stream.read_exact(&mut frame).map(|()| frame)
}

fn send(stream: &mut TcpStream, frame: &[u8]) -> io::Result<()> {
    stream.write_all(&[&(frame.len() as u32).to_be_bytes(), frame].concat())
}

impl Exchange {
    /// Makes the answer name one address in place of another on the same host.
    pub fn advertise(&mut self, real: &str, shown: &str) {
        let on_the_wire = |address: &str| {
            let address: SocketAddr = address.parse().unwrap();
            [address.ip().to_string().as_bytes(), &u32::from(address.port()).to_be_bytes()].concat()
        };
        self.replace(&on_the_wire(real), &on_the_wire(shown));
    }

    /// Makes the broker look as if it had never heard of a kind of request.
    pub fn hide_api(&mut self, api: i16) {
        const NO_API: i16 = 999;
        if self.api == API_VERSIONS {
            // After the correlation id, the error and the count come entries of seven bytes.
            let count = usize::from(self.answer[6]).saturating_sub(1);
            let entries = self.answer[7..].chunks_mut(7).take(count);
            for entry in entries.filter(|entry| entry.starts_with(&api.to_be_bytes())) {
                entry[..2].copy_from_slice(&NO_API.to_be_bytes());
            }
        }
    }

    /// Sets the error code of the answer's last partition or topic, or else of the whole answer.
    pub fn set_error(&mut self, code: i16) {
        let end = self.answer.len();
        let at = match self.api {
            LIST_OFFSETS => end - 25,
            METADATA => end - 3,
            OFFSET_FETCH => end - 4,
            OFFSET_COMMIT => end - 5,
            FIND_COORDINATOR => 8,
            api => panic!("the layout of answer {api} is not known"),
        };
        self.answer[at..at + 2].copy_from_slice(&code.to_be_bytes());
    }

    /// How many of the request's partitions are asked about by time.
    pub fn questions_by_time(&self) -> usize {
        if self.api != LIST_OFFSETS {
            return 0;
        }
        let mut request = &self.request[8..];
        let client_id = usize::from(request.get_u16());
        // The header's tags, the replica's id and the isolation level follow.
        request.advance(client_id + 1 + 4 + 1);
        let mut count = 0;
        for _ in 0..length(&mut request) {
            let name = length(&mut request);
            request.advance(name);
            for _ in 0..length(&mut request) {
                let (_partition_and_epoch, time) = (request.get_u64(), request.get_i64());
                count += usize::from(time >= 0);
                request.advance(1);
            }
            request.advance(1);
        }
        count
    }

    fn replace(&mut self, from: &[u8], to: &[u8]) {
        while let Some(at) = self.answer.windows(from.len()).position(|bytes| bytes == from) {
            self.answer[at..at + to.len()].copy_from_slice(to);
        }
    }
}

/// The length of a compact array or string, up to 16,382.
fn length(bytes: &mut &[u8]) -> usize {
    let low = usize::from(bytes.get_u8());
    let high = if low >= 0x80 { usize::from(bytes.get_u8()) } else { 0 };
    (high << 7 | low & 0x7f) - 1
}

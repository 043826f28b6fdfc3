//! Asks a broker what librdkafka does not report: which protocol it speaks, and what is wrong
//! with its certificate. No credentials are sent.

use std::io::{Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use openssl::ssl::{SslConnector, SslMethod, SslVerifyMode};
use openssl::x509::store::X509StoreBuilder;
use openssl::x509::{X509, X509VerifyResult};

use super::tls::{Tls, system_bundle};

const PATIENCE: Duration = Duration::from_secs(3);

/// The certificate in the broker's chain that failed, and why.
#[derive(Clone)]
pub struct Rejection {
    pub certificate: X509,
    pub why: X509VerifyResult,
}

pub fn rejected_certificate(broker: &str, tls: &Tls) -> Option<Rejection> {
    let authorities = tls.authorities.as_ref().map(|it| X509::stack_from_pem(it.pem.as_bytes()));
    first_rejection(broker, authorities.transpose().ok()?, tls.verifies_host)
}

/// A broker that speaks TLS shows a certificate, which an empty list of authorities rejects.
pub fn speaks_tls(broker: &str) -> bool {
    first_rejection(broker, Some(Vec::new()), false).is_some()
}

pub fn speaks_plaintext(broker: &str) -> bool {
    // ApiVersions, version 0, with the correlation id "sync" and no client id.
    const REQUEST: &[u8] = b"\0\0\0\x0a\0\x12\0\0sync\xff\xff";
    let mut answer = [0; 8];
    connect(broker).is_some_and(|mut stream| {
        stream.write_all(REQUEST).and_then(|()| stream.read_exact(&mut answer)).is_ok()
    }) && answer.ends_with(b"sync")
}

/// Without `authorities`, the system's are trusted.
fn first_rejection(
    broker: &str,
    authorities: Option<Vec<X509>>,
    verifies_host: bool,
) -> Option<Rejection> {
    let mut connector = SslConnector::builder(SslMethod::tls_client()).ok()?;
    if let Some(authorities) = authorities {
        connector.set_cert_store(X509StoreBuilder::new().ok()?.build());
        authorities.into_iter().try_for_each(|it| connector.cert_store_mut().add_cert(it)).ok()?;
    } else if let Some(bundle) = system_bundle() {
        connector.set_ca_file(bundle).ok()?;
    }
    let rejection = Arc::new(OnceLock::new());
    let found = Arc::clone(&rejection);
    connector.set_verify_callback(SslVerifyMode::PEER, move |is_good, chain| {
        if let Some(certificate) = chain.current_cert().filter(|_| !is_good) {
            found.get_or_init(|| Rejection {
                certificate: certificate.to_owned(),
                why: chain.error(),
            });
        }
        is_good
    });
    let host = broker.rsplit_once(':')?.0.trim_matches(['[', ']']);
    let session = connector.build().configure().ok()?.verify_hostname(verifies_host);
    drop(session.connect(host, connect(broker)?));
    rejection.get().cloned()
}

fn connect(broker: &str) -> Option<TcpStream> {
    let mut addresses = broker.to_socket_addrs().ok()?.take(2);
    let stream =
        addresses.find_map(|address| TcpStream::connect_timeout(&address, PATIENCE).ok())?;
    stream.set_read_timeout(Some(PATIENCE)).ok()?;
    stream.set_write_timeout(Some(PATIENCE)).ok()?;
    Some(stream)
}

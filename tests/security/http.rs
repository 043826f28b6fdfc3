//! A loopback HTTP server for the services that hand out credentials.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::thread;

use openssl::ssl::{SslAcceptor, SslFiletype, SslMethod};

use crate::properties::file;

pub struct Request {
    headers: Vec<String>,
    pub body: String,
}

impl Request {
    pub fn path(&self) -> &str {
        self.headers[0].split(' ').nth(1).unwrap()
    }

    /// A field of the form in the body. One that is absent is empty.
    pub fn field(&self, name: &str) -> String {
        let mut fields = url::form_urlencoded::parse(self.body.as_bytes());
        fields.find(|(key, _)| key == name).map(|(_, value)| value.into()).unwrap_or_default()
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        let mut pairs = self.headers.iter().filter_map(|line| line.split_once(':'));
        pairs.find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value.trim())
    }
}

/// A status and a body.
pub type Response = (u16, String);

/// Serves until the tests end, and gives the server's URL. HTTPS uses the broker's certificate.
pub fn serve(
    scheme: &'static str,
    answer: impl Fn(&Request) -> Response + Send + 'static,
) -> String {
    let mut tls = SslAcceptor::mozilla_intermediate_v5(SslMethod::tls_server()).unwrap();
    tls.set_private_key_file(file("broker.key"), SslFiletype::PEM).unwrap();
    tls.set_certificate_chain_file(file("broker.crt")).unwrap();
    let tls = tls.build();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("{scheme}://localhost:{}", listener.local_addr().unwrap().port());
    thread::spawn(move || {
        // Some tests make the client hang up, so a failed exchange is no fault.
        for stream in listener.incoming().flatten() {
            if scheme == "http" {
                exchange(stream, &answer);
            } else if let Ok(mut stream) = tls.accept(stream) {
                exchange(&mut stream, &answer);
                let _ = stream.shutdown();
            }
        }
    });
    url
}

fn exchange(stream: impl Read + Write, answer: impl Fn(&Request) -> Response) -> Option<()> {
    let mut stream = BufReader::new(stream);
    let lines = stream.by_ref().lines().map_while(Result::ok);
    let mut request = Request {
        headers: lines.take_while(|line| !line.is_empty()).collect(),
        body: String::new(),
    };
    let length = request.header("content-length").unwrap_or("0").parse().ok()?;
    stream.by_ref().take(length).read_to_string(&mut request.body).ok()?;
    let (status, body) = answer(&request);
    let response = format!(
        "HTTP/1.1 {status} -\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{body}",
        body.len()
    );
    stream.get_mut().write_all(response.as_bytes()).ok()
}

//! A blocking HTTP client for servers on loopback.

use reqwest::header::HeaderMap;
use reqwest::{Client, Method, RequestBuilder};
use serde_json::Value;

use super::wait::PATIENCE;

pub struct Response {
    pub code: u16,
    pub headers: HeaderMap,
    pub body: String,
}

impl Response {
    #[track_caller]
    pub fn json(&self) -> Value {
        assert_eq!(self.code, 200, "{}", self.body);
        serde_json::from_str(&self.body).unwrap()
    }
}

pub fn get(url: &str) -> Response {
    request(Method::GET, url, None)
}

pub fn post_with_token(url: &str, token: &str, body: &Value) -> Response {
    send(|client| client.post(url).bearer_auth(token).json(body))
}

pub fn request(method: Method, url: &str, body: Option<Value>) -> Response {
    send(|client| match body {
        Some(body) => client.request(method, url).json(&body),
        None => client.request(method, url),
    })
}

fn send(request: impl FnOnce(Client) -> RequestBuilder) -> Response {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(async {
        let client = Client::builder().no_proxy().tls_certs_only([]).timeout(PATIENCE);
        let response = request(client.build().unwrap()).send().await.unwrap();
        let (code, headers) = (response.status().as_u16(), response.headers().clone());
        Response { code, headers, body: response.text().await.unwrap() }
    })
}

//! Joins a replica's answer with those of its peers, so that any replica shows every query.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::Duration;

use futures::future::join_all;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::credentials::web;
use crate::report::{Choice, Order, QueryState, to_json};

const PATIENCE: Duration = Duration::from_secs(4);
const MOST_BYTES: usize = 64 << 20;

#[derive(Deserialize, Serialize)]
struct Answer<'a> {
    version: u8,
    time: Value,
    complete: bool,
    replica: Value,
    states: BTreeMap<QueryState, u64>,
    filtered_states: BTreeMap<QueryState, u64>,
    matched: u64,
    folded: Vec<Value>,
    #[serde(borrow)]
    queries: Vec<&'a RawValue>,
}

/// What a query is sorted by.
#[derive(Deserialize)]
struct Place {
    steady_rank: u8,
    state: QueryState,
    lag_seconds: Option<f64>,
    name: String,
}

/// `parameters` are those of the request, and `own` is this replica's answer to it.
pub async fn join(
    own: String,
    peers: &[Option<SocketAddr>],
    parameters: &str,
    choice: &Choice,
) -> String {
    let bodies = join_all(peers.iter().map(|peer| ask(*peer, parameters))).await;
    let mut all: Answer = serde_json::from_str(&own).expect("it is our own answer");
    let mut listed = Vec::new();
    for (address, body) in peers.iter().zip(&bodies) {
        let parse =
            |body| serde_json::from_slice(body).map_err(|_| "gives an answer that cannot be read");
        let problem = match body.as_deref().map_err(|why| *why).and_then(parse) {
            Ok(answer) => all.add(answer).then_some("is still looking for checkpoints"),
            Err(why) => Some(why),
        };
        listed.push(json!({ "address": address, "problem": problem }));
    }
    all.replica["peers"] = listed.into();
    all.queries.sort_by_cached_key(|query| {
        let Place { steady_rank, state, lag_seconds, name } =
            serde_json::from_str(query.get()).ok()?;
        let minutes = Reverse(lag_seconds.map_or(u64::MAX, |age| age as u64 / 60));
        Some((steady_rank, (choice.order == Order::Worst).then_some((state, minutes)), name))
    });
    all.queries.truncate(choice.limit.unwrap_or(usize::MAX));
    to_json(&all)
}

/// This is all that a replica ever asks of a peer.
async fn ask(peer: Option<SocketAddr>, parameters: &str) -> Result<Vec<u8>, &'static str> {
    let own_only = parameters.split('&').filter(|it| !it.is_empty() && !it.starts_with("peers="));
    let parameters = Vec::from_iter(own_only.chain(["peers=false"])).join("&");
    let url = format!("http://{}/api/v1/queries?{parameters}", peer.ok_or("has no --listen")?);
    let get = async {
        let client = web::client_for(&url).no_proxy().timeout(PATIENCE).build()?;
        web::body(client.get(&url).send().await?, MOST_BYTES).await
    };
    get.await.map_err(|_| "does not answer")
}

impl<'a> Answer<'a> {
    /// Returns whether the peer may have more.
    fn add(&mut self, mut peer: Self) -> bool {
        for (sums, counts) in
            [(&mut self.states, peer.states), (&mut self.filtered_states, peer.filtered_states)]
        {
            sums.iter_mut().for_each(|(state, sum)| {
                *sum = sum.saturating_add(*counts.get(state).unwrap_or(&0))
            });
        }
        for cause in peer.folded.into_iter().filter(Value::is_object) {
            let count = |it: &Value| it["count"].as_u64().unwrap_or_default();
            match self
                .folded
                .iter_mut()
                .find(|it| it["problem"]["reason"] == cause["problem"]["reason"])
            {
                Some(same) => same["count"] = count(same).saturating_add(count(&cause)).into(),
                None => self.folded.push(cause),
            }
        }
        self.matched = self.matched.saturating_add(peer.matched);
        self.queries.append(&mut peer.queries);
        !peer.complete
    }
}

//! A stand-in for a Databricks workspace with one volume, which is a folder on disk.
//!
//! `tests/stores/databricks.rs` has Databricks' own SDK read from it, to keep it true to the API.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant, UNIX_EPOCH};

use axum::extract::{Query, Request, State};
use axum::http::{HeaderMap, StatusCode, Uri, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE, Engine};
use parking_lot::{Mutex, MutexGuard};
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};
use tokio::runtime::Runtime;

pub const TOKEN: &str = "dapi-HUSH";
pub const CLIENT_ID: &str = "reader";
pub const CLIENT_SECRET: &str = "dose-HUSH";
pub const ACCOUNT_ID: &str = "acme";

#[derive(Clone)]
pub struct FilesApi {
    pub url: String,
    workspace: Arc<Mutex<Workspace>>,
}

/// What a test can change and observe.
pub struct Workspace {
    volume: String,
    folder: PathBuf,
    /// With this id, the host is an account's. It has the account's token endpoint, and refuses a
    /// request that does not name this workspace.
    pub id_in_account: Option<&'static str>,
    /// Whether an account's host leaves it to the client to know the account.
    pub is_shared_by_accounts: bool,
    /// Requests whose path starts like this are turned away as Private Link does it.
    pub private_paths: Option<&'static str>,
    pub is_granted: bool,
    /// A page holds no more, whatever the client asks for.
    pub largest_page: usize,
    pub token_lifetime: Duration,
    /// The service principal's tokens, each with its end.
    pub tokens: Vec<(String, Instant)>,
    /// The next requests get 429, each with one of these as its `Retry-After`.
    pub throttles: Vec<u64>,
    /// When each request for a file or folder came, and how it was answered.
    pub requests: Vec<(Instant, StatusCode)>,
}

impl FilesApi {
    /// `volume` is like `/Volumes/CATALOG/SCHEMA/VOLUME`.
    pub fn start(runtime: &Runtime, volume: &str, folder: &Path) -> Self {
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let workspace = Workspace {
            volume: volume.into(),
            folder: folder.into(),
            id_in_account: None,
            is_shared_by_accounts: false,
            private_paths: None,
            is_granted: true,
            largest_page: 1000,
            token_lifetime: Duration::from_secs(3600),
            tokens: vec![],
            throttles: vec![],
            requests: vec![],
        };
        let url = format!("http://{}", listener.local_addr().unwrap());
        let api = Self { url, workspace: Arc::new(Mutex::new(workspace)) };
        let routes = Router::new()
            .route("/.well-known/databricks-config", get(describe))
            .route("/oidc/.well-known/oauth-authorization-server", get(endpoints))
            .route("/oidc/v1/token", post(issue_token))
            .route("/oidc/accounts/acme/.well-known/oauth-authorization-server", get(endpoints))
            .route("/oidc/accounts/acme/v1/token", post(issue_token))
            .route("/api/2.0/fs/{*path}", get(serve))
            .route("/login.html", get("<html>Sign in</html>"))
            .layer(middleware::from_fn_with_state(api.clone(), admit))
            .with_state(api.clone());
        runtime.spawn(async { axum::serve(listener, routes).await });
        api
    }

    pub fn workspace(&self) -> MutexGuard<'_, Workspace> {
        self.workspace.lock()
    }
}

async fn admit(State(api): State<FilesApi>, request: Request, next: Next) -> Response {
    let path = request.uri().path();
    let (private_paths, id) = {
        let workspace = api.workspace();
        (workspace.private_paths, workspace.id_in_account)
    };
    if private_paths.is_some_and(|start| path.starts_with(start)) && path != "/login.html" {
        return Redirect::to("/login.html?error=private-link-validation-error:1").into_response();
    }
    let named = request.headers().get("x-databricks-workspace-id");
    let is_astray = id.is_some_and(|id| {
        path == "/oidc/v1/token" || path.starts_with("/api/") && named.is_none_or(|it| it != id)
    });
    if is_astray {
        return error(StatusCode::FORBIDDEN, "PERMISSION_DENIED", "Invalid Token");
    }
    next.run(request).await
}

async fn describe(State(api): State<FilesApi>) -> Json<Value> {
    let workspace = api.workspace();
    Json(match workspace.id_in_account {
        None => json!({ "oidc_endpoint": format!("{}/oidc", api.url) }),
        Some(_) => json!({
            "oidc_endpoint": format!("{}/oidc/accounts/{{account_id}}", api.url),
            "account_id": (!workspace.is_shared_by_accounts).then_some(ACCOUNT_ID),
        }),
    })
}

async fn endpoints(State(api): State<FilesApi>, uri: Uri) -> Json<Value> {
    let issuer = uri.path().split("/.well-known").next().unwrap();
    let at = |name| format!("{}{issuer}/v1/{name}", api.url);
    Json(json!({ "authorization_endpoint": at("authorize"), "token_endpoint": at("token") }))
}

async fn issue_token(State(api): State<FilesApi>, headers: HeaderMap, form: String) -> Response {
    let client = BASE64_STANDARD.encode(format!("{CLIENT_ID}:{CLIENT_SECRET}"));
    let has = |pair| form.split('&').any(|sent| sent == pair);
    if credential(&headers, "Basic ") != client
        || !has("grant_type=client_credentials")
        || !has("scope=all-apis")
    {
        return (StatusCode::UNAUTHORIZED, Json(json!({ "error": "invalid_client" })))
            .into_response();
    }
    let mut workspace = api.workspace();
    let (token, lifetime) =
        (format!("issued-HUSH-{}", fastrand::u64(..)), workspace.token_lifetime);
    workspace.tokens.push((token.clone(), Instant::now() + lifetime));
    Json(json!({ "access_token": token, "token_type": "Bearer", "expires_in": lifetime.as_secs() }))
        .into_response()
}

fn credential<'a>(headers: &'a HeaderMap, scheme: &str) -> &'a str {
    let value = headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok());
    value.and_then(|value| value.strip_prefix(scheme)).unwrap_or_default()
}

async fn serve(
    State(api): State<FilesApi>,
    Query(query): Query<HashMap<String, String>>,
    uri: Uri,
    headers: HeaderMap,
) -> Response {
    let mut workspace = api.workspace();
    let path = percent_decode_str(uri.path()).decode_utf8_lossy();
    let response = workspace.refusal(credential(&headers, "Bearer ")).unwrap_or_else(|| {
        let found = match path.strip_prefix("/api/2.0/fs/files") {
            Some(file) => workspace.file(file),
            None => path
                .strip_prefix("/api/2.0/fs/directories")
                .and_then(|folder| workspace.page(folder, &query)),
        };
        found.unwrap_or_else(|| error(StatusCode::NOT_FOUND, "NOT_FOUND", "It is not found."))
    });
    workspace.requests.push((Instant::now(), response.status()));
    response
}

fn error(status: StatusCode, code: &str, message: &str) -> Response {
    (status, Json(json!({ "error_code": code, "message": message }))).into_response()
}

impl Workspace {
    pub fn answered(&self, status: u16) -> usize {
        self.requests.iter().filter(|(_, answer)| *answer == status).count()
    }

    fn refusal(&mut self, token: &str) -> Option<Response> {
        if let Some(seconds) = self.throttles.pop() {
            let refusal =
                error(StatusCode::TOO_MANY_REQUESTS, "REQUEST_LIMIT_EXCEEDED", "Too many.");
            return Some(([(header::RETRY_AFTER, seconds.to_string())], refusal).into_response());
        }
        let end = self.tokens.iter().find(|(issued, _)| issued == token).map(|(_, end)| *end);
        if end.is_some_and(|end| end <= Instant::now()) {
            return Some(error(StatusCode::FORBIDDEN, "PERMISSION_DENIED", "Token is expired"));
        }
        if end.is_none() && token != TOKEN {
            return Some(error(
                StatusCode::UNAUTHORIZED,
                "UNAUTHENTICATED",
                &format!("Who is {token}?"),
            ));
        }
        (!self.is_granted)
            .then(|| error(StatusCode::FORBIDDEN, "PERMISSION_DENIED", "No READ VOLUME."))
    }

    fn on_disk(&self, path: &str) -> Option<PathBuf> {
        Some(self.folder.join(Path::new(path).strip_prefix(&self.volume).ok()?))
    }

    fn file(&self, path: &str) -> Option<Response> {
        let file = self.on_disk(path)?;
        let modified = httpdate::fmt_http_date(file.metadata().ok()?.modified().ok()?);
        Some(([(header::LAST_MODIFIED, modified)], std::fs::read(file).ok()?).into_response())
    }

    /// A page's token is the last name on the page before it.
    fn page(&self, path: &str, query: &HashMap<String, String>) -> Option<Response> {
        let folder = self.on_disk(path)?;
        let after = query.get("page_token").map(|token| BASE64_URL_SAFE.decode(token).unwrap());
        let names =
            folder.read_dir().ok()?.flatten().map(|entry| entry.file_name().into_string().unwrap());
        let mut names: Vec<_> =
            names.filter(|name| after.as_deref() < Some(name.as_bytes())).collect();
        names.sort();
        let size = query.get("page_size").map_or(1000, |size| size.parse().unwrap());
        names.truncate(self.largest_page.min(size));

        let entry = |name: &String| {
            let (meta, path) = (
                folder.join(name).metadata().ok()?,
                format!("{}/{name}", path.trim_end_matches('/')),
            );
            if meta.is_dir() {
                return Some(json!({ "name": name, "path": path + "/", "is_directory": true }));
            }
            let modified = meta.modified().ok()?.duration_since(UNIX_EPOCH).ok()?.as_millis();
            let mut entry = json!({ "name": name, "path": path, "last_modified": modified as u64 });
            if meta.len() > 0 {
                entry["file_size"] = meta.len().into();
            }
            Some(entry)
        };
        // A full page has a token even if nothing follows, and an empty page has no fields at all.
        let mut page = json!({});
        if let Some(last) = names.last() {
            page["contents"] = names.iter().filter_map(entry).collect();
            if names.len() == self.largest_page.min(size) {
                page["next_page_token"] = BASE64_URL_SAFE.encode(last).into();
            }
        }
        Some(Json(page).into_response())
    }
}

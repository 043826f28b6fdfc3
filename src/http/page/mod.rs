//! The status page. Its files are part of the binary, and it reads only `/api/v1/queries`.

use axum::Router;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;

const SCRIPT: &str = "text/javascript; charset=utf-8";

const FILES: [(&str, &str, &str); 11] = [
    ("/", "text/html; charset=utf-8", include_str!("index.html")),
    ("/page.css", "text/css; charset=utf-8", include_str!("page.css")),
    ("/page.js", SCRIPT, include_str!("page.js")),
    ("/address.js", SCRIPT, include_str!("address.js")),
    ("/rows.js", SCRIPT, include_str!("rows.js")),
    ("/cells.js", SCRIPT, include_str!("cells.js")),
    ("/details.js", SCRIPT, include_str!("details.js")),
    ("/charts.js", SCRIPT, include_str!("charts.js")),
    ("/dom.js", SCRIPT, include_str!("dom.js")),
    ("/words.js", SCRIPT, include_str!("words.js")),
    ("/icon.svg", "image/svg+xml", include_str!("icon.svg")),
];

pub fn routes<S: Clone + Send + Sync + 'static>() -> Router<S> {
    FILES.into_iter().fold(Router::new(), |router, (path, content_type, text)| {
        router.route(path, get(([(CONTENT_TYPE, content_type)], text)))
    })
}

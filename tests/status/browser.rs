//! Headless Chromium, driven through WebDriver.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};

use base64::prelude::*;
use reqwest::Method;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::http;
use crate::support::stack::read_lossy;
use crate::support::wait::{eventually, eventually_eq};

pub const BACKSPACE: &str = "\u{e003}";
pub const ENTER: &str = "\u{e007}";

pub struct Browser {
    driver: Child,
    session: String,
    _home: TempDir,
}

impl Browser {
    pub fn start() -> Self {
        let home = TempDir::new().unwrap();
        let log = home.path().join("driver.log");
        let mut command = Command::new("chromedriver");
        command.arg("--port=0").env_clear().env("PATH", std::env::var_os("PATH").unwrap());
        command.env("HOME", home.path()).env("TMPDIR", home.path()).process_group(0);
        let driver =
            command.stdout(File::create(&log).unwrap()).spawn().expect("chromedriver starts");
        let mut flags: Vec<_> = [
            "--headless",
            "--disable-gpu",
            "--disable-quic",
            "--no-first-run",
            "--disable-background-networking",
            "--disable-component-update",
            "--disable-sync",
            "--disable-dev-shm-usage",
            "--no-proxy-server",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
            "--window-size=1280,900",
        ]
        .map(String::from)
        .into();
        flags.push(format!("--user-data-dir={}", home.path().join("profile").display()));
        // Chromium refuses to start as root with its sandbox.
        if home.path().metadata().unwrap().uid() == 0 {
            flags.push("--no-sandbox".into());
        }
        let mut browser = Self { driver, session: String::new(), _home: home };

        let port: u16 = eventually("chromedriver's port", || {
            read_lossy(&log).split_once("successfully on port ")?.1.split_once('.')?.0.parse().ok()
        });
        browser.session = format!("http://127.0.0.1:{port}/session");
        let wanted = json!({ "goog:chromeOptions": { "args": flags }, "goog:loggingPrefs": { "browser": "ALL" } });
        let session = browser.post("", json!({ "capabilities": { "alwaysMatch": wanted } }));
        browser.session += &format!("/{}", session["sessionId"].as_str().unwrap());
        browser
    }

    pub fn open(&self, url: &str) {
        self.post("/url", json!({ "url": url }));
    }

    pub fn back(&self) {
        self.post("/back", json!({}));
    }

    /// The size of the page in CSS pixels. A window cannot be made as narrow as a phone.
    pub fn resize(&self, width: u32, height: u32) {
        let size =
            json!({ "width": width, "height": height, "deviceScaleFactor": 1, "mobile": false });
        self.devtools("Emulation.setDeviceMetricsOverride", size);
    }

    #[track_caller]
    pub fn evaluate(&self, expression: &str) -> Value {
        self.post("/execute/sync", json!({ "script": format!("return {expression}"), "args": [] }))
    }

    /// Evaluates an expression in which `it` is the first element that the selector finds.
    #[track_caller]
    pub fn on(&self, selector: &str, expression: &str) -> Value {
        self.evaluate(&format!("(it => {expression})(document.querySelector({}))", json!(selector)))
    }

    /// Whether the middle of an element is in the window, with nothing on top of it.
    #[track_caller]
    pub fn sees(&self, selector: &str) -> bool {
        let middle =
            "(box => [box.x + box.width / 2, box.y + box.height / 2])(it.getBoundingClientRect())";
        self.on(selector, &format!("it.contains(document.elementFromPoint(...{middle}))")) == true
    }

    /// The text of each visible element that the selector finds.
    pub fn texts(&self, selector: &str) -> Vec<String> {
        let all = format!("[...document.querySelectorAll({})]", json!(selector));
        let texts = format!("{all}.filter(it => it.checkVisibility()).map(it => it.textContent)");
        serde_json::from_value(self.evaluate(&texts)).unwrap()
    }

    #[track_caller]
    pub fn wait_for(&self, selector: &str, texts: &[impl AsRef<str>]) {
        let texts = texts.iter().map(|text| text.as_ref().to_owned()).collect();
        eventually_eq(selector, &texts, || self.texts(selector));
    }

    pub fn click(&self, selector: &str) {
        self.post(&format!("{}/click", self.element(selector)), json!({}));
    }

    pub fn type_into(&self, selector: &str, keys: &str) {
        self.post(&format!("{}/value", self.element(selector)), json!({ "text": keys }));
    }

    pub fn prefer_colors(&self, scheme: &str) {
        let features = json!({ "features": [{ "name": "prefers-color-scheme", "value": scheme }] });
        self.devtools("Emulation.setEmulatedMedia", features);
    }

    /// Since the last call: script errors, failed requests and whatever the policy blocked.
    pub fn complaints(&self) -> Value {
        self.post("/se/log", json!({ "type": "browser" }))
    }

    /// Saved as `tmp/NAME.png` in Cargo's target folder.
    pub fn screenshot(&self, name: &str) {
        let image = http::get(&format!("{}/screenshot", self.session)).json()["value"].take();
        let file = format!("{}/{name}.png", env!("CARGO_TARGET_TMPDIR"));
        fs::write(file, BASE64_STANDARD.decode(image.as_str().unwrap()).unwrap()).unwrap();
    }

    fn devtools(&self, command: &str, parameters: Value) {
        self.post("/goog/cdp/execute", json!({ "cmd": command, "params": parameters }));
    }

    fn element(&self, selector: &str) -> String {
        let found = self.post("/element", json!({ "using": "css selector", "value": selector }));
        format!(
            "/element/{}",
            found.as_object().unwrap().values().next().unwrap().as_str().unwrap()
        )
    }

    #[track_caller]
    fn post(&self, route: &str, body: Value) -> Value {
        let url = format!("{}{route}", self.session);
        http::request(Method::POST, &url, Some(body)).json()["value"].take()
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        // Chromium is in the driver's process group.
        let kill = format!("kill -s KILL -- -{}", self.driver.id());
        let _ = Command::new("sh").args(["-c", &kill]).status();
        let _ = self.driver.wait();
    }
}

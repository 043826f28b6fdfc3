//! HTTP clients that stall.

use std::io::Write;
use std::net::TcpStream;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use serde_json::{Value, json};

use crate::rig::{Rig, TOKEN};
use crate::support::site::Site;
use crate::support::{http, process, report};

/// The status of the answer to a snapshot with an error of this length.
fn post(site: &Site, length: usize) -> u16 {
    let snapshot: Value = json!({
        "version": 1, "id": "query", "run_id": "run", "run_started_at": 1, "sequence": 1,
        "state": "failed", "error": "x".repeat(length),
    });
    http::post_with_token(&site.url("/api/v1/events"), TOKEN, &snapshot).code
}

#[test]
fn stalled_posts_hold_little_memory_and_keep_out_no_listener() {
    let mut rig = Rig::new();
    let mut site = rig.start();
    let (address, body) = (&site.address, vec![b' '; (4 << 20) - 1]);
    let stall = |framing: &str| {
        let mut stream = TcpStream::connect(address).unwrap();
        stream.set_write_timeout(Some(Duration::from_secs(1))).unwrap();
        write!(
            stream,
            "POST /api/v1/events HTTP/1.1\r\nAuthorization: Bearer {TOKEN}\r\n{framing}\r\n"
        )
        .unwrap();
        // The daemon reads only a few of these bodies.
        let _ = stream.write_all(&body);
        stream
    };
    let framings = ["Content-Length: 4194304\r\n", "Transfer-Encoding: chunked\r\n\r\n400000"];
    let stalled: Vec<_> = thread::scope(|scope| {
        let posts: Vec<_> =
            framings.iter().cycle().take(127).map(|it| scope.spawn(|| stall(it))).collect();
        posts.into_iter().map(|post| post.join().unwrap()).collect()
    });
    assert_eq!(post(&site, 10), 204);
    rig.keep_committing(&mut site);
    drop(stalled);
    assert_eq!(post(&site, 3 << 20), 204);
    rig.finish(site, "127 stalled posts");
}

#[test]
fn idle_clients_leave_the_queries_their_file_descriptors() {
    let mut rig = Rig::new();
    rig.file_descriptors = 256;
    let mut site = rig.start();
    let (address, pid, is_over) = (site.address.clone(), site.daemon.pid(), AtomicBool::new(false));
    // The first lookup by time opens the daemon's last connection to Kafka.
    site.wait_for("lag in time", |query| query["lag_seconds"].is_number());
    let before = process::file_descriptors(pid);
    let most_open = thread::scope(|scope| {
        let flood = scope.spawn(|| {
            let mut most_open = 0;
            // Bounded, so that a failing test ends.
            for _ in (0..200).take_while(|round| *round < 3 || !is_over.load(Relaxed)) {
                let _idle: Vec<_> =
                    (0..200).map(|_| TcpStream::connect(&address).unwrap()).collect();
                most_open = most_open.max(process::file_descriptors(pid));
                thread::sleep(Duration::from_millis(500));
            }
            most_open
        });
        rig.keep_committing(&mut site);
        is_over.store(true, Relaxed);
        flood.join().unwrap()
    });
    report(&format!("idle clients took the open files from {before} to {most_open} of 256"));
    // An eighth of the limit, and a few that queries have open at that moment.
    assert!(most_open <= before + 32 + 8, "{before}, then {most_open}");
    assert_eq!(site.daemon.lines_with(&["WARN"]), [""; 0]);
    rig.finish(site, "idle clients");
}

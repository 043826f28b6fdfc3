//! What the packages rely on, as far as it shows without systemd.

#[path = "../support/mod.rs"]
mod support;

use std::fs;
use std::os::unix::net::UnixDatagram;
use std::process::Command;

use support::checkpoint::Checkpoint;
use support::daemon::{self, Daemon};
use support::wait::eventually;
use tempfile::TempDir;

/// Stands where systemd listens.
struct NotifySocket {
    socket: UnixDatagram,
    folder: TempDir,
}

impl NotifySocket {
    fn new() -> Self {
        let folder = TempDir::new().unwrap();
        let socket = UnixDatagram::bind(folder.path().join("notify")).unwrap();
        socket.set_nonblocking(true).unwrap();
        Self { socket, folder }
    }

    fn start(&self, arguments: &[&str]) -> Daemon {
        let mut command = daemon::command(arguments);
        command.env("NOTIFY_SOCKET", self.folder.path().join("notify"));
        Daemon::spawn(command.env("WATCHDOG_USEC", "600000"))
    }

    fn next(&self) -> Option<String> {
        let mut message = [0; 4096];
        let length = self.socket.recv(&mut message).ok()?;
        Some(String::from_utf8_lossy(&message[..length]).into_owned())
    }

    #[track_caller]
    fn wait_for(&self, start: &str) -> String {
        eventually(start, || std::iter::from_fn(|| self.next()).find(|got| got.starts_with(start)))
    }
}

#[test]
#[ignore = "takes seconds; .ci/run runs it"]
fn systemd_hears_of_each_stage_of_a_run_while_kafka_is_down() {
    let (systemd, checkpoint) = (NotifySocket::new(), Checkpoint::absent("orders"));
    let mut daemon =
        systemd.start(&["run", checkpoint.location(), "--bootstrap-server", "127.0.0.1:1"]);
    assert_eq!(eventually("a first message", || systemd.next()), "READY=1\n");
    systemd.wait_for("STATUS=Queries: 1 failing (orders: ");
    systemd.wait_for("WATCHDOG=1");
    daemon.signal("HUP");
    assert!(systemd.wait_for("RELOADING=1").contains("\nMONOTONIC_USEC="));
    systemd.wait_for("READY=1");
    daemon.signal("TERM");
    systemd.wait_for("STOPPING=1");
    while daemon.is_running() {
        systemd.next();
    }
    daemon.wait().expect_code(0);
}

#[test]
fn a_bad_configuration_is_never_reported_ready() {
    let systemd = NotifySocket::new();
    systemd.start(&["run", "--bootstrap-server", "127.0.0.1:1"]).wait().expect_code(78);
    assert_eq!(systemd.next(), None);
}

fn write_manual() -> TempDir {
    let share = TempDir::new().unwrap();
    daemon::run(&["manual", share.path().to_str().unwrap()]).expect_code(0);
    share
}

#[test]
fn each_subcommand_in_the_help_has_a_man_page_with_all_its_flags() {
    let share = write_manual();
    let help = daemon::run(&["-h"]).stdout;
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1);
    let subcommands: Vec<_> = listed
        .take_while(|line| !line.is_empty())
        .filter_map(|line| line.strip_prefix("  ")?.split(' ').next())
        .filter(|name| !["", "help"].contains(name))
        .collect();
    let pages = share.path().join("man/man1");
    assert_eq!(fs::read_dir(&pages).unwrap().count(), subcommands.len() + 1, "{subcommands:?}");
    for subcommand in subcommands {
        let page = fs::read_to_string(pages.join(format!("spark-offset-sync-{subcommand}.1")));
        let page = page.unwrap().replace(r"\-", "-");
        let help = daemon::run(&[subcommand, "-h"]).stdout;
        let flags = help.lines().filter_map(|line| line.split_whitespace().next());
        for flag in flags.filter(|word| word.starts_with("--")) {
            assert!(page.contains(flag), "the page of {subcommand} lacks {flag}");
        }
    }
}

#[test]
fn bash_completes_subcommands_and_flags_but_nothing_hidden() {
    let share = write_manual();
    let complete = |line: &str| {
        let script = r#". "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))
            function=$(complete -p spark-offset-sync | sed 's/.*-F \([^ ]*\).*/\1/')
            "$function" "$1" "${@: -1}" "${@: -2:1}"; printf %s "${COMPREPLY[*]}""#;
        let mut bash = Command::new("bash");
        bash.args(["-c", script]);
        bash.arg(share.path().join("bash-completion/completions/spark-offset-sync"));
        String::from_utf8(bash.args(line.split(' ')).output().unwrap().stdout).unwrap()
    };
    assert_eq!(complete("spark-offset-sync ins"), "inspect");
    assert_eq!(complete("spark-offset-sync run --boot"), "--bootstrap-server");
    assert_eq!(complete("spark-offset-sync man"), "");
}

#[test]
fn a_folder_that_cannot_be_written_is_named() {
    let outcome = daemon::run(&["manual", "/dev/null/share"]).expect_code(78);
    assert!(outcome.stderr.contains("cannot write to /dev/null/share"), "{}", outcome.stderr);
}

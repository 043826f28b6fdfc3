//! The services that `scripts/test` started.

use std::path::PathBuf;
use std::process::Command;

/// A variable that the suite exported with `stack_export`.
#[track_caller]
pub fn var(name: &str) -> String {
    let Ok(value) = std::env::var(name) else {
        panic!("{name} is not set: this suite needs services, so run it with scripts/test")
    };
    value
}

pub fn dir() -> PathBuf {
    var("STACK_DIR").into()
}

/// A command that runs a shell function of `scripts/lib/` or `scripts/stack.d/`.
pub fn command(function_and_arguments: &[&str]) -> Command {
    let mut command = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/stack"));
    command.env("STACK_DIR", dir()).arg("call").args(function_and_arguments);
    command
}

/// Runs such a function, which must succeed, and returns what it printed.
#[track_caller]
pub fn call(function_and_arguments: &[&str]) -> String {
    let output = command(function_and_arguments).output().expect("scripts/stack runs");
    let stdout = String::from_utf8_lossy(&output.stdout).into_owned();
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{function_and_arguments:?} failed:\n{stdout}\n{stderr}");
    stdout
}

/// What one of the stack's processes has printed since it last started.
pub fn log(process: &str) -> String {
    read_lossy(&dir().join(format!("{process}.log")))
}

pub fn read_lossy(file: &std::path::Path) -> String {
    String::from_utf8_lossy(&std::fs::read(file).unwrap_or_default()).into_owned()
}

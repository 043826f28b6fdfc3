# shellcheck shell=bash
# The quick tests that need no service.

suite_fetch() { :; }

suite_start() { :; }

suite_test() { cargo test --locked --all-features -- "$@"; }

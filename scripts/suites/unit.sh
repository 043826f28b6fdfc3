# shellcheck shell=bash
# Every test that needs no service.

suite_fetch() { :; }

suite_start() { :; }

suite_test() { cargo test --locked --all-features -- "$@"; }

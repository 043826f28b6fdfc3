# shellcheck shell=bash
# The long simulations, and many more seeds of the short ones. They print the tables of benches/README.md.

suite_fetch() { :; }

suite_start() { :; }

suite_test() {
  local test=(cargo test --locked --all-features --config 'profile.dev.package.spark-offset-sync.opt-level=2' --lib)
  SEEDS=${SEEDS:-0..300} "${test[@]}" -- "${@:-simulation::}"
  "${test[@]}" -- --ignored --nocapture --test-threads 1 "$@"
}

# shellcheck shell=bash
# The daemon learns the schedule of a real Spark job, which then misses a run. It takes 40 minutes.

# shellcheck source=scripts/suites/incidents.sh
. "$ROOT/scripts/suites/incidents.sh"

suite_test() { cargo test --locked --all-features --test incidents -- --ignored "$@"; }

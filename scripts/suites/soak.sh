# shellcheck shell=bash
# Half an hour of the faults suite's faults, on one daemon.

# shellcheck source=scripts/suites/faults.sh
. "$ROOT/scripts/suites/faults.sh"

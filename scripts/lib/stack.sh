# shellcheck shell=bash
# Loads everything that the scripts share. Source it; it starts nothing.

set -euo pipefail
shopt -s inherit_errexit

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
CACHE=${XDG_CACHE_HOME:-$HOME/.cache}/spark-offset-sync
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$CACHE/target}

# Spark and Maven go by JAVA_HOME, so everything else should too.
[[ -z ${JAVA_HOME:-} ]] || PATH=$JAVA_HOME/bin:$PATH

# Test JVMs are short-lived and share a few cores, so a quick start beats peak speed.
# shellcheck disable=SC2034
JVM_FLAGS=(-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:-UsePerfData)

say() { printf '%s\n' "$*" >&2; }

die() {
  say "error: $*"
  exit 1
}

[[ $OSTYPE == linux* ]] || die "these scripts need Linux. Elsewhere, use a Linux container, or plain cargo test"

for part in "$ROOT"/scripts/lib/{machine,downloads,processes}.sh "$ROOT"/scripts/stack.d/*.sh; do
  # shellcheck source=/dev/null
  . "$part"
done
unset part

# shellcheck shell=bash
# Installs what the machine lacks. Nothing here needs root unless something is missing.

has() { command -v "$1" >/dev/null; }

# install_packages PACKAGE...: installs Debian packages, through sudo for anyone but root. 'a | b' means either.
install_packages() {
  local as_root=()
  has apt-get || die "this machine lacks what Debian calls: $*. Install the same with your package manager, then run this again"
  if ((EUID != 0)); then
    has sudo || die "packages are missing and there is no sudo. Run this as root, then try again: apt-get satisfy ${*@Q}"
    as_root=(sudo)
  fi
  say "Installing $*"
  mkdir -p "$CACHE"
  (
    flock 9
    local apt=("${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=600)
    # One broken third-party source fails the update, though the install may still work.
    "${apt[@]}" update || true
    "${apt[@]}" satisfy -y --no-install-recommends "$@"
  ) 9>"$CACHE/apt.lock" >"$CACHE/apt.$$.log" || die "could not install $*; see $CACHE/apt.$$.log"
  rm "$CACHE/apt.$$.log"
}

# need_packages PACKAGE...: installs those of the Debian packages that are missing.
need_packages() {
  local package missing=()
  for package; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
  done
  ((${#missing[@]} == 0)) || install_packages "${missing[@]}"
}

# at_least VERSION MINIMUM
at_least() { [[ -n $1 && $(printf '%s\n' "$1" "$2" | sort -V | head -n 1) == "$2" ]]; }

# The need_* functions below ask for a program, not a package, so that one from anywhere will do.

# What the default build needs.
need_build_tools() {
  local missing=()
  has cc && has c++ && has make || missing+=(build-essential)
  has pkg-config || missing+=(pkg-config)
  pkg-config --exists openssl 2>/dev/null || missing+=(libssl-dev)
  ((${#missing[@]} == 0)) || install_packages "${missing[@]}"
  need_rust
  forget_other_checkouts
}

# Checkouts share the build folder, and Cargo goes by file times, so it could take another's build for this one's.
forget_other_checkouts() {
  local last=$CARGO_TARGET_DIR/checkout
  [[ ! -f $last || $(<"$last") != "$ROOT" ]] || return 0
  mkdir -p "$CARGO_TARGET_DIR"
  rm -rf "$CARGO_TARGET_DIR"/*/.fingerprint/spark-offset-sync-*
  echo "$ROOT" >"$last"
}

# What a build with --all-features needs.
need_all_build_tools() {
  need_build_tools
  pkg-config --exists libsasl2 || install_packages libsasl2-dev
}

# Uses the machine's Rust if it is new enough. Otherwise rustup puts one in the cache, and nothing else changes.
need_rust() {
  local minimum
  minimum=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' "$ROOT/Cargo.toml")
  has cargo || PATH=${CARGO_HOME:-$HOME/.cargo}/bin:$PATH
  at_least "$(cargo --version 2>/dev/null | cut -d ' ' -f 2)" "$minimum" && return
  has curl || install_packages curl ca-certificates
  fetch_once rust download_rust "$minimum"
  export RUSTUP_HOME=$CACHE/rust RUSTUP_TOOLCHAIN=$minimum PATH=$CACHE/rust/bin:$PATH
}

download_rust() {
  curl --proto '=https' --silent --show-error --fail https://sh.rustup.rs |
    RUSTUP_HOME=$2 CARGO_HOME=$2 RUSTUP_INIT_SKIP_PATH_CHECK=yes sh -s -- -y --no-modify-path \
      --default-toolchain "$1" --profile minimal --component clippy,rustfmt
}

java_version() { java -version 2>&1 | sed -n 's/.* version "\([0-9]*\).*/\1/p'; }

need_java() {
  at_least "$(java_version)" 17 && return
  install_packages 'openjdk-17-jdk-headless | openjdk-21-jdk-headless | default-jdk-headless'
  hash -r
  at_least "$(java_version)" 17 ||
    die "Kafka and Spark need Java 17 or later, but $(command -v java) is $(java_version). Set JAVA_HOME to a newer one"
}

need_maven() {
  need_java
  has mvn || install_packages maven
}

need_python() {
  python3 -c 'import ensurepip' 2>/dev/null || install_packages python3-venv ca-certificates
  at_least "$(python3 -c 'import platform; print(platform.python_version())')" 3.10 ||
    die "Spark needs Python 3.10 or later, but $(command -v python3) is older. Put a newer one first in PATH"
}

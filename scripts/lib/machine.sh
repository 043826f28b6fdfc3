# shellcheck shell=bash
# Installs what the machine lacks. Nothing here needs root unless something is missing.

has() { command -v "$1" >/dev/null; }

# install_packages PACKAGE...: installs Debian packages, through sudo for anyone but root.
install_packages() {
  local as_root=()
  has apt-get || die "this machine lacks what Debian calls: $*. Install the same with your package manager, then run this again"
  if ((EUID != 0)); then
    has sudo || die "packages are missing and there is no sudo. Run this as root, then try again: apt-get install $*"
    as_root=(sudo)
  fi
  say "Installing $*"
  mkdir -p "$CACHE"
  (
    flock 9
    local apt=("${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=600)
    # One broken third-party source fails the update, though the install may still work.
    "${apt[@]}" update || true
    "${apt[@]}" install -y --no-install-recommends "$@"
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

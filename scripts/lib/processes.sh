# shellcheck shell=bash
# A stack is a folder, $STACK_DIR. Each process in it has NAME.pid, NAME.log and NAME.command, and
# the file `env` holds the variables that tell tests where things are.

# Makes $STACK_DIR a stack, unless it is one. It must hold nothing else, since it is deleted in the end.
stack_create() {
  [[ ! -f $STACK_DIR/env ]] || return 0
  mkdir -p "$STACK_DIR"
  [[ -z $(ls -A "$STACK_DIR") ]] || die "$STACK_DIR holds other files. Set STACK_DIR to an empty or new folder"
  stack_export STACK_DIR "$(realpath "$STACK_DIR")"
}

stack_destroy() {
  local file
  [[ -f $STACK_DIR/env ]] || return 0
  for file in "$STACK_DIR"/*.pid; do
    [[ ! -f $file ]] || stack_stop "$(basename "$file" .pid)"
  done
  rm -rf "$STACK_DIR"
}

# stack_create_temporary NAME: a new stack that is destroyed when this shell ends, however it ends.
stack_create_temporary() {
  STACK_DIR=$(mktemp -d -t "stack-$1-XXXXXX")
  # A second Ctrl-C must not cut the cleaning short.
  trap 'trap "" INT TERM HUP; stack_destroy' EXIT
  trap 'exit 130' INT TERM HUP
  stack_create
}

# stack_export VARIABLE VALUE: sets a variable here and for the tests.
stack_export() {
  export "$1=$2"
  printf 'export %s=%q\n' "$1" "$2" >>"$STACK_DIR/env"
}

stack_load_env() {
  # shellcheck source=/dev/null
  [[ ! -f $STACK_DIR/env ]] || . "$STACK_DIR/env"
}

# Prints a port that is not in use. It is below the kernel's range for outgoing connections, so it
# stays free while its server starts or restarts.
free_port() {
  local port
  while true; do
    port=$((15000 + RANDOM % 17000))
    grep -qs ":$(printf %04X "$port") " /proc/net/{tcp,tcp6,udp,udp6} && continue
    grep -qsx "$port" "$STACK_DIR/ports" || break
  done
  echo "$port" | tee -a "$STACK_DIR/ports"
}

# Prints when a live process started, which tells it from a later one with the same id.
process_birth() {
  local stat fields
  { stat=$(<"/proc/$1/stat"); } 2>/dev/null || return
  read -ra fields <<<"${stat##*) }"
  [[ ${fields[0]} != Z || ${fields[17]} -gt 1 ]] && echo "${fields[19]}"
}

# stack_run NAME COMMAND...: starts a process in the background, in a process group of its own.
stack_run() {
  local name=$1
  shift
  printf '%s\0' "$@" >"$STACK_DIR/$name.command"
  stack_rerun "$name"
}

# stack_rerun NAME: starts a process again after it was stopped. Its log is moved to NAME.log.old.
stack_rerun() {
  local at=$STACK_DIR/$1 command
  ! stack_is_running "$1" || die "$1 is already running in $STACK_DIR"
  mapfile -d '' command <"$at.command"
  [[ ! -f $at.log ]] || cat "$at.log" >>"$at.log.old"
  : >"$at.log"
  (
    set -m
    cd "$STACK_DIR" || exit
    "${command[@]}" >>"$at.log" 2>&1 </dev/null &
    echo $! >"$at.pid"
    process_birth $! >"$at.birth" || true
  )
}

stack_is_running() {
  local at=$STACK_DIR/$1 birth
  [[ -f $at.pid ]] && birth=$(process_birth "$(<"$at.pid")") && [[ $birth == "$(<"$at.birth")" ]]
}

# stack_signal NAME SIGNAL: signals a process and its children.
stack_signal() {
  stack_is_running "$1" || die "$1 is not running in $STACK_DIR"
  kill -s "$2" -- "-$(<"$STACK_DIR/$1.pid")"
}

# stack_stop NAME [SIGNAL]: ends a process, with SIGKILL by default, and waits until it is gone.
stack_stop() {
  local deadline=$((SECONDS + 180))
  stack_is_running "$1" || return 0
  kill -s "${2:-KILL}" -- "-$(<"$STACK_DIR/$1.pid")" 2>/dev/null || true
  while stack_is_running "$1"; do
    ((SECONDS < deadline)) || die "$1 did not stop"
    sleep 0.05
  done
}

# stack_wait NAME COMMAND...: waits until the command succeeds. Fails with NAME's log if NAME ends first.
stack_wait() {
  local name=$1 deadline=$((SECONDS + ${STACK_TIMEOUT:-600}))
  shift
  until "$@" >/dev/null 2>&1; do
    if ! stack_is_running "$name" || ((SECONDS > deadline)); then
      tail -n 40 "$STACK_DIR/$name.log" >&2
      die "$name did not become ready (waited for: $*)"
    fi
    sleep 0.25
  done
}

# stack_wait_log NAME REGEX
stack_wait_log() { stack_wait "$1" grep -qE "$2" "$STACK_DIR/$1.log"; }

# stack_wait_port NAME PORT
stack_wait_port() { stack_wait "$1" port_answers "$2"; }

port_answers() { (: <>"/dev/tcp/127.0.0.1/$1"); }

# side_by_side FIRST SECOND: runs two functions at once, such as a build and downloads. Only SECOND may ask for a password.
side_by_side() (
  set -m
  "$1" </dev/null &
  set +m
  first=$!
  trap 'kill -- "-$first" 2>/dev/null || true' EXIT
  trap 'exit 130' INT TERM HUP
  "$2"
  wait "$first"
  trap - EXIT
)

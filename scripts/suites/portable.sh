# shellcheck shell=bash
# The wheel and the tarball against the secured broker, on x86-64. It makes them with a release build.
# After its own tests, it runs the security suite on the tarball's binary under the old glibc.

suite_fetch() {
  portable_fetch
  old-glibc_fetch
  secure-kafka_fetch
}

suite_start() (
  # shellcheck source=scripts/suites/security.sh
  . "$ROOT/scripts/suites/security.sh"
  suite_start
)

suite_test() {
  export PORTABLE_DIR=$STACK_DIR/portable
  rm -rf "$PORTABLE_DIR"
  scripts/portable --output "$PORTABLE_DIR"
  (cd "$PORTABLE_DIR" && install_as_a_user_would)
  cargo test --locked --all-features --test portable -- "$@"
  DAEMON_BINARY=$PORTABLE_DIR/under-old-glibc cargo test --locked --all-features --test security -- \
    --skip kerberos --skip ticket --skip keytab "$@"
}

install_as_a_user_would() {
  local libraries=$CACHE/glibc-$PORTABLE_GLIBC/x86_64-conda-linux-gnu/sysroot/lib64
  python3 -m venv venv
  venv/bin/pip install --quiet --no-index --disable-pip-version-check ./*.whl
  mkdir tarball
  tar --extract --file ./*.tar.gz --directory tarball --strip-components 1
  printf '#!/bin/bash\nexec %q --inhibit-cache --library-path %q %q "$@"\n' \
    "$libraries/ld-linux-x86-64.so.2" "$libraries" "$PWD/tarball/spark-offset-sync" >under-old-glibc
  chmod +x under-old-glibc
}

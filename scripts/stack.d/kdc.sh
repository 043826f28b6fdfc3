# shellcheck shell=bash
# MIT Kerberos from Debian's packages: one realm, on loopback.

KDC_REALM=EXAMPLE.TEST

kdc_fetch() {
  need_packages krb5-user libkrad0 libverto1 libsasl2-modules-gssapi-mit
  # The server's plugins must be of the same version as the libraries that are installed.
  local version
  version=$(dpkg-query -W -f '${Version}' krb5-user)
  fetch_debs kdc "krb5-kdc=$version" "krb5-admin-server=$version"
}

# kdc_start: exports KRB5_CONFIG, which clients need, and KDC_REALM. Services are called NAME/localhost.
kdc_start() {
  local port plugins
  kdc_fetch
  port=$(free_port)
  plugins=$(echo "$CACHE"/kdc/usr/lib/*/krb5/plugins/kdb)
  mkdir -p "$STACK_DIR/kdc"
  cat >"$STACK_DIR/kdc/krb5.conf" <<END
[libdefaults]
  default_realm = $KDC_REALM
  default_ccache_name = FILE:$STACK_DIR/kdc/default.ccache
  dns_lookup_kdc = false
  dns_lookup_realm = false
  dns_canonicalize_hostname = false
  qualify_shortname = ""
  rdns = false
  udp_preference_limit = 1
[realms]
  $KDC_REALM = {
    kdc = 127.0.0.1:$port
  }
[domain_realm]
  localhost = $KDC_REALM
END
  cat >"$STACK_DIR/kdc/kdc.conf" <<END
[realms]
  $KDC_REALM = {
    kdc_listen = 127.0.0.1:$port
    kdc_tcp_listen = 127.0.0.1:$port
    database_name = $STACK_DIR/kdc/principal
    key_stash_file = $STACK_DIR/kdc/stash
    max_renewable_life = 1d
  }
[dbmodules]
  db_module_dir = $plugins
[logging]
  kdc = STDERR
END
  stack_export KRB5_CONFIG "$STACK_DIR/kdc/krb5.conf"
  stack_export KDC_REALM "$KDC_REALM"
  kdc_tool kdb5_util create -s -P test-master-key >/dev/null
  stack_run kdc "$ROOT/scripts/stack" call kdc_tool krb5kdc -n
  stack_wait_port kdc "$port"
}

# kdc_add PRINCIPAL KEYTAB [FLAG]...: a principal whose random key is added to KEYTAB. Flags are add_principal's.
kdc_add() {
  kdc_tool kadmin.local add_principal -randkey "${@:3}" "$1" >/dev/null
  kdc_tool kadmin.local ktadd -k "$2" "$1" >/dev/null
}

# kdc_tool PROGRAM ARGUMENT...: runs one of the server's programs.
kdc_tool() { KRB5_KDC_PROFILE=$STACK_DIR/kdc/kdc.conf "$CACHE/kdc/usr/sbin/$1" "${@:2}"; }

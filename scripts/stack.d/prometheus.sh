# shellcheck shell=bash
# Prometheus and promtool, from Debian's package.

# Later releases of Debian keep promtool in a package of its own.
prometheus_fetch() { fetch_debs prometheus '?or(?exact-name(prometheus),?exact-name(promtool))'; }

# prometheus_start: the process "prometheus", with the shipped alerts. Exports PROMETHEUS_URL, and
# PROMETHEUS_TARGETS, a folder: each second it scrapes what the *.json files there list.
prometheus_start() {
  local address
  address=127.0.0.1:$(free_port)
  prometheus_fetch
  stack_export PROMETHEUS_URL "http://$address"
  stack_export PROMETHEUS_TARGETS "$STACK_DIR/prometheus.targets"
  mkdir -p "$PROMETHEUS_TARGETS"
  cat >"$STACK_DIR/prometheus.yml" <<END
global: { scrape_interval: 1s, evaluation_interval: 1s }
rule_files: ["$ROOT/deploy/prometheus/alerts.yml"]
scrape_configs:
  - job_name: spark-offset-sync
    file_sd_configs: [{ files: ["$PROMETHEUS_TARGETS/*.json"], refresh_interval: 1s }]
END
  stack_run prometheus env -i "$CACHE/prometheus/usr/bin/prometheus" --config.file "$STACK_DIR/prometheus.yml" \
    --storage.tsdb.path "$STACK_DIR/prometheus.data" --web.listen-address "$address"
  stack_wait_log prometheus 'Server is ready'
}

promtool() { "$CACHE/prometheus/usr/bin/promtool" "$@"; }

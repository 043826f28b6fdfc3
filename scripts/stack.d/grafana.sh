# shellcheck shell=bash
# Grafana's own transformations and table, from npm. They run in Chromium, in place of a Grafana server.

GRAFANA_VERSION=${GRAFANA_VERSION:-13.2.3}

grafana_fetch() {
  has npm || install_packages npm
  fetch_once "grafana-$GRAFANA_VERSION" download_grafana
}

download_grafana() {
  npm install --no-audit --no-fund --ignore-scripts --prefix "$1" "@grafana/data@$GRAFANA_VERSION" \
    "@grafana/ui@$GRAFANA_VERSION" react@19.3.1 react-dom@19.3.1 esbuild@0.28.2
}

# grafana_start: exports GRAFANA_PAGE, an HTML file that runs tests/status/grafana/table.js.
grafana_start() {
  local modules=$CACHE/grafana-$GRAFANA_VERSION/node_modules
  grafana_fetch
  NODE_PATH=$modules "$modules/.bin/esbuild" "$ROOT/tests/status/grafana/table.js" --bundle --log-level=error \
    --loader:.ttf=empty --outdir="$STACK_DIR/grafana"
  stack_export GRAFANA_PAGE "$STACK_DIR/grafana/index.html"
  echo '<!doctype html><meta charset="utf-8"><link rel="stylesheet" href="table.css"><body><script src="table.js"></script>' >"$GRAFANA_PAGE"
}

# shellcheck shell=bash
# Microsoft's Azurite from npm, standing in for Azure Blob Storage.

AZURITE_VERSION=${AZURITE_VERSION:-3.35.0}

azurite_fetch() {
  has npm || install_packages npm
  fetch_once "azurite-$AZURITE_VERSION" download_azurite
}

download_azurite() {
  npm install --no-audit --no-fund --ignore-scripts --prefix "$1" "azurite@$AZURITE_VERSION"
}

# azurite_start: the process "azurite". Exports AZURITE_ENDPOINT, AZURITE_ACCOUNT and AZURITE_KEY.
azurite_start() {
  local port
  port=$(free_port)
  azurite_fetch
  stack_export AZURITE_ACCOUNT lake
  stack_export AZURITE_KEY "$(printf azurite-account-key | base64)"
  stack_export AZURITE_ENDPOINT "http://127.0.0.1:$port/$AZURITE_ACCOUNT"
  stack_run azurite env "AZURITE_ACCOUNTS=$AZURITE_ACCOUNT:$AZURITE_KEY" \
    "$CACHE/azurite-$AZURITE_VERSION/node_modules/.bin/azurite-blob" --blobHost 127.0.0.1 --blobPort "$port" \
    --inMemoryPersistence --disableTelemetry --skipApiVersionCheck --silent
  stack_wait_port azurite "$port"
}

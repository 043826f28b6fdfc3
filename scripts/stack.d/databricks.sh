# shellcheck shell=bash
# Databricks' Python SDK from PyPI. It checks the tests' stand-in for the Files API, as a client that is not ours.

DATABRICKS_SDK_VERSION=${DATABRICKS_SDK_VERSION:-0.178.0}

databricks_fetch() { fetch_python "databricks-sdk-$DATABRICKS_SDK_VERSION" "databricks-sdk==$DATABRICKS_SDK_VERSION"; }

# databricks_python [NAME=VALUE]... SCRIPT [ARGUMENT]...: Python with the SDK, and with only these variables.
databricks_python() {
  local variables=()
  while [[ $1 == *=* ]]; do
    variables+=("$1")
    shift
  done
  env -i "HOME=$STACK_DIR" "${variables[@]}" "$CACHE/databricks-sdk-$DATABRICKS_SDK_VERSION/bin/python" "$@"
}

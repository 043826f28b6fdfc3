# shellcheck shell=bash
# The chart and the sidecar against a real API server, with real Helm and spark-submit. No Pod runs there, so the
# tests run the daemon themselves, with a stored Pod's arguments and variables, against a real broker.

suite_fetch() {
  kubernetes_fetch
  kafka_fetch
  spark_fetch
}

suite_start() {
  side_by_side kubernetes_start kafka_start
  kubernetes_tool kubectl create --filename tests/kubernetes/custom-resources.yaml >/dev/null
  kubernetes_tool kubectl wait --for condition=Established --timeout 180s --all crd >/dev/null
}

# shellcheck shell=bash
# A Kubernetes API server from conda-forge. With no kubelet, it validates and stores Pods but never runs them.

kubernetes_fetch() {
  has openssl || install_packages openssl
  fetch_conda kubernetes kubernetes-server=1.34 kubernetes-client=1.34 kubernetes-helm etcd
}

# kubernetes_start: exports KUBECONFIG, for an administrator, and KUBERNETES_URL.
kubernetes_start() {
  local dir=$STACK_DIR/kubernetes etcd peer port token
  kubernetes_fetch
  etcd=http://127.0.0.1:$(free_port) peer=http://127.0.0.1:$(free_port) port=$(free_port)
  token=$(openssl rand -hex 16)
  mkdir -p "$dir"
  openssl genrsa -out "$dir/accounts.key" 2048 2>/dev/null
  echo "$token,admin,1,system:masters" >"$dir/tokens.csv"
  stack_export KUBERNETES_URL "https://127.0.0.1:$port"
  stack_export KUBECONFIG "$dir/config"
  cat >"$KUBECONFIG" <<END
apiVersion: v1
kind: Config
clusters: [{name: test, cluster: {server: "$KUBERNETES_URL", certificate-authority: "$dir/apiserver.crt"}}]
users: [{name: admin, user: {token: "$token"}}]
contexts: [{name: test, context: {cluster: test, user: admin}}]
current-context: test
END
  chmod 600 "$KUBECONFIG"
  stack_run etcd "$CACHE/kubernetes/bin/etcd" --data-dir "$dir/etcd" --listen-client-urls "$etcd" \
    --advertise-client-urls "$etcd" --listen-peer-urls "$peer" --initial-advertise-peer-urls "$peer" \
    --initial-cluster "default=$peer"
  stack_wait_port etcd "${etcd##*:}"
  stack_run kube-apiserver "$CACHE/kubernetes/bin/kube-apiserver" --etcd-servers "$etcd" --cert-dir "$dir" \
    --bind-address 127.0.0.1 --advertise-address 127.0.0.1 --secure-port "$port" --endpoint-reconciler-type none \
    --token-auth-file "$dir/tokens.csv" --authorization-mode RBAC --service-cluster-ip-range 10.96.0.0/16 \
    --service-account-issuer "$KUBERNETES_URL" --service-account-key-file "$dir/accounts.key" \
    --service-account-signing-key-file "$dir/accounts.key"
  stack_wait kube-apiserver kubernetes_tool kubectl get --raw /readyz
}

# kubernetes_tool kubectl|helm ARGUMENT...: a client that knows no other cluster.
kubernetes_tool() {
  env -i PATH=/usr/bin:/bin "HOME=$STACK_DIR" "KUBECONFIG=$STACK_DIR/kubernetes/config" \
    "$CACHE/kubernetes/bin/$1" "${@:2}"
}

# kubernetes_spark_submit NAMESPACE POD [FLAG]... JOB: has spark-submit create the driver's Pod.
kubernetes_spark_submit() {
  local homes=("$CACHE/spark-$SPARK_VERSION"/lib/python*/site-packages/pyspark)
  env -i "PATH=$PATH" "HOME=$STACK_DIR" "KUBECONFIG=$KUBECONFIG" "SPARK_HOME=${homes[0]}" SPARK_LOCAL_IP=127.0.0.1 \
    "SPARK_SUBMIT_OPTS=${JVM_FLAGS[*]} -Xmx256m -Duser.home=$STACK_DIR -Djava.io.tmpdir=$STACK_DIR" \
    "${homes[0]}/bin/spark-submit" --master "k8s://$KUBERNETES_URL" --deploy-mode cluster \
    --conf spark.kubernetes.submission.waitAppCompletion=false --conf "spark.kubernetes.namespace=$1" \
    --conf "spark.kubernetes.driver.pod.name=$2" "${@:3}"
}

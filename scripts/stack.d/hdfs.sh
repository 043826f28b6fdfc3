# shellcheck shell=bash
# Apache Hadoop's NameNode and DataNode from Maven Central, on loopback.
#
# A cluster called NAME keeps its client configuration in $STACK_DIR/NAME.conf, and runs the processes
# NAME-nn1, NAME-dn and, with high availability, NAME-nn2. Its superuser is hdfs.

HADOOP_VERSION=${HADOOP_VERSION:-3.5.0}
HDFS_SERVER=org.apache.hadoop.hdfs.server

hdfs_fetch() {
  fetch_jars "hadoop-$HADOOP_VERSION" org.apache.hadoop:hadoop-client-{minicluster,api,runtime}:"$HADOOP_VERSION" \
    org.slf4j:slf4j-simple:1.7.36
}

# hdfs_start [NAME] [KEY=VALUE]...: one NameNode. Arguments are Hadoop properties, and beat the defaults.
hdfs_start() {
  local name=${1:-hdfs}
  hdfs_configure "$name" "fs.defaultFS=hdfs://localhost:$(free_port)" dfs.namenode.http-address=127.0.0.1:0 \
    "dfs.namenode.name.dir=file://$STACK_DIR/$name.nn1" "${@:2}"
  hdfs_java "$name" "$HDFS_SERVER.namenode.NameNode" -format -nonInteractive >"$STACK_DIR/$name.format" 2>&1 ||
    die "could not format $name: $(tail -n 20 "$STACK_DIR/$name.format")"
  hdfs_launch "$name" nn1 namenode.NameNode
  # A DataNode that comes too early waits seconds before it tries again.
  stack_wait_log "$name-nn1" 'NameNode RPC up'
  hdfs_launch "$name" dn datanode.DataNode
  hdfs_wait_for_datanode "$name" nn1
}

# hdfs_ha_start NAME: the name service NAME, with nn1 active and nn2 standing by.
hdfs_ha_start() {
  local name=$1 node properties=()
  for node in nn1 nn2; do
    properties+=("dfs.namenode.rpc-address.$name.$node=localhost:$(free_port)"
      "dfs.namenode.http-address.$name.$node=127.0.0.1:$(free_port)"
      "dfs.namenode.name.dir.$name.$node=file://$STACK_DIR/$name.$node")
  done
  hdfs_configure "$name" "fs.defaultFS=hdfs://$name" "dfs.nameservices=$name" "dfs.ha.namenodes.$name=nn1,nn2" \
    "dfs.client.failover.proxy.provider.$name=$HDFS_SERVER.namenode.ha.ConfiguredFailoverProxyProvider" \
    "dfs.namenode.shared.edits.dir=file://$STACK_DIR/$name.edits" dfs.client.failover.max.attempts=100 \
    dfs.client.failover.sleep.max.millis=2000 ipc.client.rpc-timeout.ms=10000 "${properties[@]}"
  hdfs_java "$name" "$HDFS_SERVER.namenode.NameNode" -D dfs.ha.namenode.id=nn1 -format -nonInteractive \
    >"$STACK_DIR/$name.format" 2>&1 || die "could not format $name: $(tail -n 20 "$STACK_DIR/$name.format")"
  cp -r "$STACK_DIR/$name.nn1" "$STACK_DIR/$name.nn2"
  for node in nn1 nn2; do hdfs_launch "$name" "$node" namenode.NameNode -D "dfs.ha.namenode.id=$node"; done
  for node in nn1 nn2; do stack_wait_log "$name-$node" 'NameNode RPC up'; done
  hdfs_launch "$name" dn datanode.DataNode
  hdfs_activate "$name" nn1
  for node in nn1 nn2; do hdfs_wait_for_datanode "$name" "$node"; done
}

# hdfs_kerberos_start NAME: one NameNode that demands Kerberos and encrypts everything. It needs kdc_start.
# The superuser's key is in $STACK_DIR/NAME.keytab.
hdfs_kerberos_start() {
  local keytab=$STACK_DIR/$1.keytab principal=hdfs/localhost@$KDC_REALM
  kdc_add "$principal" "$keytab"
  hdfs_start "$1" hadoop.security.authentication=kerberos hadoop.rpc.protection=privacy \
    dfs.data.transfer.protection=privacy dfs.block.access.token.enable=true ignore.secure.ports.for.testing=true \
    dfs.{name,data}node.kerberos.principal="$principal" dfs.{name,data}node.keytab.file="$keytab" \
    dfs.web.authentication.kerberos.principal="$principal"
}

# hdfs_activate NAME NODE: makes a NameNode the active one. The other must be standing by, or gone.
hdfs_activate() {
  hdfs_java "$1" org.apache.hadoop.hdfs.tools.DFSHAAdmin -D ha.failover-controller.cli-check.rpc-timeout.ms=1000 \
    -transitionToActive --forceactive "$2"
}

# hdfs_configure NAME KEY=VALUE...
hdfs_configure() {
  local name=$1 property
  shift
  hdfs_fetch
  mkdir -p "$STACK_DIR/$name.conf"
  {
    echo '<configuration>'
    for property in "hadoop.tmp.dir=$STACK_DIR/$name.tmp" dfs.replication=1 dfs.namenode.safemode.extension=0 \
      dfs.datanode.{,ipc.,http.}address=127.0.0.1:0 dfs.datanode.hostname=localhost dfs.heartbeat.interval=1 \
      dfs.namenode.edits.noeditlogchannelflush=true dfs.namenode.fs-limits.min-block-size=0 dfs.blocksize=1048576 \
      hadoop.security.group.mapping=org.apache.hadoop.security.NullGroupsMapping "$@"; do
      echo "<property><name>${property%%=*}</name><value>${property#*=}</value></property>"
    done
    echo '</configuration>'
  } | tee "$STACK_DIR/$name.conf/core-site.xml" >"$STACK_DIR/$name.conf/hdfs-site.xml"
}

# hdfs_launch NAME NODE CLASS [ARGUMENT]...
hdfs_launch() { stack_run "$1-$2" "$ROOT/scripts/stack" call hdfs_exec "$1" "$HDFS_SERVER.$3" "${@:4}"; }

hdfs_wait_for_datanode() { stack_wait_log "$1-$2" 'Processing first storage report'; }

# hdfs_java NAME CLASS [ARGUMENT]...: runs a class of Hadoop's against a cluster.
hdfs_java() { (hdfs_exec "$@"); }

hdfs_exec() {
  HADOOP_USER_NAME=hdfs exec java "${JVM_FLAGS[@]}" -Xmx256m "-Djava.io.tmpdir=$STACK_DIR" \
    ${KRB5_CONFIG:+"-Djava.security.krb5.conf=$KRB5_CONFIG"} -Djava.net.preferIPv4Stack=true \
    -cp "$STACK_DIR/$1.conf:$CACHE/hadoop-$HADOOP_VERSION/*" "${@:2}"
}

# The jars that Spark needs for s3a://. The SDK's modules are a twentieth of the bundle that hadoop-aws asks for.
s3a_fetch() {
  fetch_jars s3a-sdk software.amazon.awssdk:{s3,s3-transfer-manager,sts,apache-client,netty-nio-client}:2.35.4 \
    software.amazon.s3.analyticsaccelerator:analyticsaccelerator-s3:1.3.1
  fetch_once s3a download_jar "org.apache.hadoop:hadoop-aws:$HADOOP_VERSION"
}

# Spark has a newer Netty and logger of its own.
s3a_class_path() {
  find "$CACHE/s3a" "$CACHE/s3a-sdk" -name '*.jar' ! -name 'netty-*.Final.jar' ! -name 'slf4j-*' | paste -sd :
}

# download_jar GROUP:ARTIFACT:VERSION FOLDER: one jar, without its dependencies.
download_jar() {
  MAVEN_OPTS=${JVM_FLAGS[*]} mvn -B -q org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy \
    "-Dartifact=$1" "-DoutputDirectory=$2"
}

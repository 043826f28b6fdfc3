image:
  # Required. No image is published, so build the Dockerfile and push it to a registry of yours.
  repository: ""
  # The chart's appVersion if empty.
  tag: ""
  # Such as sha256:..., which beats the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Required. The daemon's TOML file, as text; `--set-file config=config.toml` reads one. It ends up in a
# ConfigMap, so write secrets as { env = "NAME" } or { file = "/secrets/SECRET/KEY" }.
config: ""

log:
  level: info
  format: json

# Above 1, the replicas share the queries through the coordination topic.
replicas: 1
coordination:
  # It must exist, with at least as many partitions as there are replicas.
  topic: spark-offset-sync
  # spark-offset-sync.NAMESPACE.RELEASE if empty. Two releases must never share a group.
  group: ""
  # Which of the configuration's clusters holds the topic, if there are several.
  cluster: ""

# Names of existing Secrets, each mounted at /secrets/NAME.
secrets: []
# As in a container.
env: []
envFrom: []
# As in a pod. For checkpoints on a volume, Hadoop's configuration or krb5.conf. Mounts are always read-only.
volumes: []
volumeMounts: []

serviceAccount:
  create: true
  # If empty: the release's name when it is created, else "default".
  name: ""
  # For workload identity: eks.amazonaws.com/role-arn, iam.gke.io/gcp-service-account
  # or azure.workload.identity/client-id.
  annotations: {}

podAnnotations: {}
# Azure's workload identity also needs azure.workload.identity/use: "true".
podLabels: {}

# Metrics, probes and the status page.
port: 9464

serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}
prometheusRule:
  enabled: false
  labels: {}
  # The address at which your team reads docs/runbook.md. Each alert then links to its own entry.
  runbookUrl: ""
# A ConfigMap for Grafana's dashboard sidecar.
dashboard:
  enabled: false
  labels:
    grafana_dashboard: "1"
  annotations: {}

resources:
  requests:
    cpu: 50m
    memory: 128Mi
  limits:
    memory: 512Mi

# To read files that only Spark's user may, set runAsUser or supplementalGroups. Do not set fsGroup, which
# makes Kubernetes change the owner of the files on a volume.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile:
    type: RuntimeDefault
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]

priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
topologySpreadConstraints: []

# In place of the name that is made from the release's.
fullnameOverride: ""

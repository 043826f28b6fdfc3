apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "spark-offset-sync.metadata" . | nindent 2 }}
data:
  config.toml: {{ required "config is not set. Give the daemon's TOML file with --set-file config=config.toml" .Values.config | toJson }}

{{- if .Values.prometheusRule.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "spark-offset-sync.metadata" . | nindent 2 }}
    {{- with .Values.prometheusRule.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  {{- $runbook := printf "runbook_url: %s" (.Values.prometheusRule.runbookUrl | default "docs/runbook.md") }}
  {{- include "spark-offset-sync.file" (list . "alerts.yml") | replace "runbook_url: docs/runbook.md" $runbook | nindent 2 }}
{{- end }}

{{- define "spark-offset-sync.name" -}}
{{- $name := ternary .Release.Name (printf "%s-%s" .Release.Name .Chart.Name) (contains .Chart.Name .Release.Name) -}}
{{- .Values.fullnameOverride | default $name | trunc 63 | trimSuffix "-" -}}
{{- end }}

{{- define "spark-offset-sync.selector" -}}
app.kubernetes.io/name: {{ .Chart.Name }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "spark-offset-sync.labels" -}}
{{ include "spark-offset-sync.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* An object's name, namespace and labels. It ends inside the labels, so that more can follow. */}}
{{- define "spark-offset-sync.metadata" -}}
name: {{ include "spark-offset-sync.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "spark-offset-sync.labels" . | nindent 2 }}
{{- end }}

{{- define "spark-offset-sync.serviceAccount" -}}
{{- .Values.serviceAccount.name | default (ternary (include "spark-offset-sync.name" .) "default" .Values.serviceAccount.create) -}}
{{- end }}

{{- define "spark-offset-sync.image" -}}
{{- required "image.repository is not set. No image is published, so build the Dockerfile, push it and name it here" .Values.image.repository -}}
{{- with .Values.image.digest }}@{{ . }}{{ else }}:{{ .Values.image.tag | default .Chart.AppVersion }}{{ end -}}
{{- end }}

{{/* A file of files/. Those are links, which a checkout without symbolic links turns into their own path. */}}
{{- define "spark-offset-sync.file" -}}
{{- $text := (first .).Files.Get (printf "files/%s" (last .)) -}}
{{- if or (empty $text) (hasPrefix "../" $text) -}}
{{- fail (printf "files/%s is not the file that it links to. Copy that file over it" (last .)) -}}
{{- end -}}
{{- $text -}}
{{- end }}

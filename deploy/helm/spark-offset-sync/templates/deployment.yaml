{{- $isShared := gt (int .Values.replicas) 1 }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "spark-offset-sync.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    {{- if $isShared }}
    type: RollingUpdate
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
    {{- else }}
    # Without coordination, two pods would both write to every group.
    type: Recreate
    {{- end }}
  selector:
    matchLabels:
      {{- include "spark-offset-sync.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "spark-offset-sync.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      annotations:
        # A new configuration makes new pods.
        checksum/config: {{ .Values.config | sha256sum | quote }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      serviceAccountName: {{ include "spark-offset-sync.serviceAccount" . | quote }}
      # It never calls Kubernetes. Workload identity brings a token of its own.
      automountServiceAccountToken: false
      enableServiceLinks: false
      {{- range $key, $value := pick .Values "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" "affinity" "topologySpreadConstraints" }}
      {{- if $value }}
      {{- dict $key $value | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      securityContext:
        {{- toYaml .Values.podSecurityContext | nindent 8 }}
      containers:
        - name: spark-offset-sync
          image: {{ include "spark-offset-sync.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - run
            - --listen=:{{ .Values.port }}
          env:
            # A variable, so that `kubectl exec` finds it for `check` and `lag` too.
            - name: SPARK_OFFSET_SYNC_CONFIG
              value: /etc/spark-offset-sync/config.toml
            - name: SPARK_OFFSET_SYNC_LOG_LEVEL
              value: {{ .Values.log.level }}
            - name: SPARK_OFFSET_SYNC_LOG_FORMAT
              value: {{ .Values.log.format }}
            {{- if $isShared }}
            - name: SPARK_OFFSET_SYNC__REPLICAS__TOPIC
              value: {{ .Values.coordination.topic | quote }}
            - name: SPARK_OFFSET_SYNC__REPLICAS__GROUP
              value: {{ .Values.coordination.group | default (printf "spark-offset-sync.%s.%s" .Release.Namespace .Release.Name) | quote }}
            {{- with .Values.coordination.cluster }}
            - name: SPARK_OFFSET_SYNC__REPLICAS__CLUSTER
              value: {{ quote . }}
            {{- end }}
            {{- end }}
            {{- with .Values.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          {{- with .Values.envFrom }}
          envFrom:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          ports:
            - name: http
              containerPort: {{ .Values.port }}
          livenessProbe:
            httpGet:
              path: /healthz
              port: http
            periodSeconds: 20
            timeoutSeconds: 5
          readinessProbe:
            httpGet:
              path: /readyz
              port: http
            periodSeconds: 10
            timeoutSeconds: 5
          # Shows a bad configuration's message in `kubectl describe pod`.
          terminationMessagePolicy: FallbackToLogsOnError
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            {{- toYaml .Values.securityContext | nindent 12 }}
          volumeMounts:
            - name: config
              mountPath: /etc/spark-offset-sync
              readOnly: true
            {{- range $index, $secret := .Values.secrets }}
            - name: secret-{{ $index }}
              mountPath: /secrets/{{ $secret }}
              readOnly: true
            {{- end }}
            {{- range .Values.volumeMounts }}
            - {{ merge (dict "readOnly" true) . | toJson }}
            {{- end }}
      volumes:
        - name: config
          configMap:
            name: {{ include "spark-offset-sync.name" . }}
        {{- range $index, $secret := .Values.secrets }}
        - name: secret-{{ $index }}
          secret:
            secretName: {{ quote $secret }}
        {{- end }}
        {{- with .Values.volumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}

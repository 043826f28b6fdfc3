apiVersion: v1
kind: Service
metadata:
  {{- include "spark-offset-sync.metadata" . | nindent 2 }}
spec:
  selector:
    {{- include "spark-offset-sync.selector" . | nindent 4 }}
  ports:
    - name: http
      port: {{ .Values.port }}
      targetPort: http

{{- if .Values.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {{- include "nodefacts.metadata" (list . "nodefacts-master" "master") | nindent 2 }}
    {{- with .Values.serviceMonitor.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  selector:
    matchLabels: {{- include "nodefacts.selector" "master" | nindent 6 }}
  endpoints:
    - port: http
{{- end }}
{{- if .Values.alerts.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{- include "nodefacts.metadata" (list . "nodefacts" "master") | nindent 2 }}
    {{- with .Values.alerts.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec: {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if dig "enabled" false (.Values.dashboard | default dict) }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- include "nodefacts.metadata" (list . "nodefacts-dashboard" "master") | nindent 2 }}
    {{- with .Values.dashboard.labels }}{{ toYaml . | nindent 4 }}{{ end }}
data:
  nodefacts.json: {{ .Files.Get "files/dashboard.json" | toJson }}
{{- end }}

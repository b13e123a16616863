{{- if include "nodefacts.enabled" . }}
{{- if .Values.serviceMonitor.enabled }}
{{- range $component := empty .Values.placer.enabled | ternary (list "master") (list "master" "placer") }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {{- include "nodefacts.metadata" (dict "root" $ "name" (print "nodefacts-" $component) "component" $component "labels" $.Values.serviceMonitor.labels) | nindent 2 }}
spec:
  selector:
    matchLabels: {{- include "nodefacts.selector" $component | nindent 6 }}
  endpoints:
    - port: http
      {{- with dig "scrapeInterval" "" ($.Values.prometheus | default dict) }}
      interval: {{ . }}
      {{- end }}
{{- end }}
{{- end }}
{{- if .Values.alerts.enabled }}
{{- $groups := (.Files.Get "files/alerts.yaml" | fromYaml).groups }}
{{- if .Values.placer.enabled }}
{{- $groups = concat $groups (.Files.Get "files/placer-alerts.yaml" | fromYaml).groups }}
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{- include "nodefacts.metadata" (dict "root" . "name" "nodefacts" "component" "master" "labels" .Values.alerts.labels) | nindent 2 }}
spec:
  groups: {{- toYaml $groups | nindent 4 }}
{{- end }}
{{- if dig "enabled" false (.Values.dashboard | default dict) }}
{{- $labels := dig "labels" (dict "grafana_dashboard" "1") .Values.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- include "nodefacts.metadata" (dict "root" . "name" "nodefacts-dashboard" "component" "master" "labels" $labels) | nindent 2 }}
data:
  nodefacts.json: {{ .Files.Get "files/dashboard.json" | toJson }}
{{- end }}
{{- end }}

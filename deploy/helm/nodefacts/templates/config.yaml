{{- if include "nodefacts.enabled" . }}
{{- /* The master also refuses these, which span several keys and so are not in the schema. */}}
{{- /* It reads a key in any case. */}}
{{- $config := .Values.config | default dict | toJson | lower | fromJson }}
{{- $election := $config.leaderelection | default dict }}
{{- $start := now }}
{{- $retry := dateModify ($election.retryperiod | default "2s" | trim) $start }}
{{- $renew := dateModify ($election.renewdeadline | default "10s" | trim) $start }}
{{- $lease := dateModify ($election.leaseduration | default "15s" | trim) $start }}
{{- /* Where `configFiles` is set, a key that `config` lacks may not have its default. */}}
{{- if and (not (and ($retry.Before $renew) ($renew.Before $lease))) (not .Values.configFiles) }}
{{- fail "config.leaderElection needs retryPeriod < renewDeadline < leaseDuration" }}
{{- end }}
{{- $health := $config.health | default dict }}
{{- if eq (toString ($health.gpucondition | default "gpuhealthy")) (toString ($health.rdmacondition | default "rdmahealthy")) }}
{{- fail "config.health.gpuCondition and rdmaCondition are the same; change one" }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "nodefacts.metadata" (dict "root" . "name" "nodefacts-config" "component" "master") | nindent 2 }}
data:
  {{- range $name, $text := .Values.configFiles }}
  {{ $name | quote }}: {{ $text | toJson }}
  {{- end }}
  nodefacts.yaml: |
    {{- toYaml .Values.config | nindent 4 }}
{{- with .Values.gpuConfig.files }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- include "nodefacts.metadata" (dict "root" $ "name" "nodefacts-gpu-config" "component" "master") | nindent 2 }}
data: {{- toYaml . | nindent 2 }}
{{- end }}
{{- if compact (values .Values.topology.files) }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- include "nodefacts.metadata" (dict "root" . "name" "nodefacts-topology" "component" "master") | nindent 2 }}
data: {{- toYaml .Values.topology.files | nindent 2 }}
{{- end }}
---
# The master fills these. They are made here so that it needs no right to create either kind.
apiVersion: v1
kind: ConfigMap
metadata: {{- include "nodefacts.metadata" (dict "root" . "name" "nodefacts-ca" "component" "master") | nindent 2 }}
{{- if not .Values.tls.existingSecret }}
---
apiVersion: v1
kind: Secret
metadata: {{- include "nodefacts.metadata" (dict "root" . "name" "nodefacts-tls" "component" "master") | nindent 2 }}
{{- end }}
{{- end }}

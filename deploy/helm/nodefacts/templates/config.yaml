{{- /* The master also refuses these, which span several keys and so are not in the schema. */}}
{{- $config := .Values.config | default dict }}
{{- $election := $config.leaderElection | default dict }}
{{- $start := now }}
{{- $retry := dateModify ($election.retryPeriod | default "2s" | trim) $start }}
{{- $renew := dateModify ($election.renewDeadline | default "10s" | trim) $start }}
{{- $lease := dateModify ($election.leaseDuration | default "15s" | trim) $start }}
{{- /* Where `configFiles` is set, a key that `config` lacks may not have its default. */}}
{{- if and (not (and ($retry.Before $renew) ($renew.Before $lease))) (not .Values.configFiles) }}
{{- fail "config.leaderElection needs retryPeriod < renewDeadline < leaseDuration" }}
{{- end }}
{{- $health := $config.health | default dict }}
{{- if eq (toString ($health.gpuCondition | default "GPUHealthy")) (toString ($health.rdmaCondition | default "RDMAHealthy")) }}
{{- fail "config.health.gpuCondition and rdmaCondition are the same; change one" }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "nodefacts.metadata" (list . "nodefacts-config" "master") | nindent 2 }}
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
metadata: {{- include "nodefacts.metadata" (list $ "nodefacts-gpu-config" "master") | nindent 2 }}
data: {{- toYaml . | nindent 2 }}
{{- end }}
{{- if compact (values .Values.topology.files) }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- include "nodefacts.metadata" (list . "nodefacts-topology" "master") | nindent 2 }}
data: {{- toYaml .Values.topology.files | nindent 2 }}
{{- end }}
---
# The master fills these. They are made here so that it needs no right to create either kind.
apiVersion: v1
kind: ConfigMap
metadata: {{- include "nodefacts.metadata" (list . "nodefacts-ca" "master") | nindent 2 }}
{{- if not .Values.tls.existingSecret }}
---
apiVersion: v1
kind: Secret
metadata: {{- include "nodefacts.metadata" (list . "nodefacts-tls" "master") | nindent 2 }}
{{- end }}

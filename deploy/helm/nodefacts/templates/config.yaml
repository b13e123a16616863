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

{{- if include "nodefacts.enabled" . }}
{{ include "nodefacts.upgradedCRD" (dict "root" . "file" "files/hardwarefaults.yaml") }}
{{- if and (include "nodefacts.numa" .) (dig "createCRDs" true .Values.topologyUpdater) }}
---
{{ include "nodefacts.upgradedCRD" (dict "root" . "file" "files/noderesourcetopologies.yaml") }}
{{- end }}
{{- end }}

{{- /* GKE admits a pod of a system priority class only where a quota names that class. */}}
{{- $classes := list }}
{{- range list .Values.master.priorityClassName .Values.agent.priorityClassName | uniq }}
{{- if hasPrefix "system-" . }}
{{- $classes = append $classes . }}
{{- end }}
{{- end }}
{{- if and $classes (dig "enabled" true (.Values.resourceQuota | default dict)) }}
apiVersion: v1
kind: ResourceQuota
metadata: {{- include "nodefacts.metadata" (list . "nodefacts-critical-pods" "master") | nindent 2 }}
spec:
  hard: {pods: 1M}
  scopeSelector:
    matchExpressions:
      - {scopeName: PriorityClass, operator: In, values: {{ toJson $classes }}}
{{- end }}

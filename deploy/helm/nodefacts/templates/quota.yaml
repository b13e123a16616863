{{- /* GKE admits a pod of a system priority class only where a quota names that class. */}}
{{- $classes := list }}
{{- range $section := list "master" "agent" "placer" }}
{{- $settings := include "nodefacts.settings" (dict "root" $ "section" $section) | fromJson }}
{{- if hasPrefix "system-" $settings.priorityClassName }}
{{- $classes = append $classes $settings.priorityClassName | uniq }}
{{- end }}
{{- end }}
{{- if and (include "nodefacts.enabled" .) $classes (dig "enabled" true (.Values.resourceQuota | default dict)) }}
apiVersion: v1
kind: ResourceQuota
metadata: {{- include "nodefacts.metadata" (dict "root" . "name" "nodefacts-critical-pods" "component" "master") | nindent 2 }}
spec:
  hard: {pods: 1M}
  scopeSelector:
    matchExpressions:
      - {scopeName: PriorityClass, operator: In, values: {{ toJson $classes }}}
{{- end }}

{{- /* These checks span several workloads. The file makes no object. */}}
{{- if include "nodefacts.enabled" . }}
{{- $labels := dict "commonLabels" .Values.commonLabels }}
{{- $hostPorts := dict "10250" "the kubelet" }}
{{- range $section, $_ := include "nodefacts.workloads" . | fromJson }}
  {{- $settings := include "nodefacts.settings" (dict "root" $ "section" $section) | fromJson }}
  {{- $_ := set $labels (print $section ".labels") $settings.labels }}
  {{- /* Pods on the host's network share its ports, and any two of ours may be on one node. */}}
  {{- $taken := empty $settings.hostNetwork | ternary dict $hostPorts }}
  {{- range $key, $port := $settings.ports }}
    {{- with get $taken (toString $port) }}
      {{- fail (printf "%s.%s is %v, which %s takes on the same network; choose another port" $section $key $port .) }}
    {{- end }}
    {{- $_ := set $taken (toString $port) (printf "%s.%s" $section $key) }}
  {{- end }}
{{- end }}
{{- range $value, $given := $labels }}
  {{- range $key, $_ := include "nodefacts.selector" "any" | fromYaml }}
    {{- if hasKey ($given | default dict) $key }}
      {{- fail (printf "%s has %s, by which nodefacts finds its own objects; remove it" $value $key) }}
    {{- end }}
  {{- end }}
{{- end }}
{{- end }}

{{- if and (include "nodefacts.enabled" .) .Values.networkPolicy.enabled }}
{{- $workloads := include "nodefacts.workloads" . | fromJson }}
{{- range $section, $components := $workloads }}
{{- $settings := include "nodefacts.settings" (dict "root" $ "section" $section) | fromJson }}
{{- $egress := dig "networkPolicy" "egress" list $settings }}
{{- $isMaster := eq $section "master" }}
{{- if and $settings.hostNetwork (eq $section "agent") (not $.Values.networkPolicy.nodeCIDRs) }}
{{- fail "with topology.lldp or agent.hostNetwork the agents use the host's network; set networkPolicy.nodeCIDRs" }}
{{- end }}
{{- if and $settings.hostNetwork $isMaster }}
{{- fail "no NetworkPolicy guards a pod on the host's network; turn off master.hostNetwork or networkPolicy.enabled" }}
{{- end }}
{{- if and $settings.hostNetwork $egress }}
{{- fail (printf "no NetworkPolicy limits a pod on the host's network; remove %s.networkPolicy.egress" $section) }}
{{- end }}
{{- if or $isMaster $egress }}
{{- $hook := eq $section "prune" | ternary (include "nodefacts.pruneHook" $ | fromYaml) dict }}
{{- range $component := $components }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "nodefacts.metadata" (dict "root" $ "name" (print "nodefacts-" $component) "component" $component "annotations" $hook) | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "nodefacts.selector" $component | nindent 6 }}
  policyTypes:
    {{- if $isMaster }}
    - Ingress
    {{- end }}
    {{- if $egress }}
    - Egress
    {{- end }}
  {{- if $isMaster }}
  ingress:
    - ports: [{port: http}]
    - ports: [{port: grpc}]
      from:
        {{- range $workloads.agent }}
        - podSelector:
            matchLabels: {{- include "nodefacts.selector" . | nindent 14 }}
        {{- end }}
        {{- range $.Values.networkPolicy.nodeCIDRs }}
        - ipBlock: {cidr: {{ . | quote }}}
        {{- end }}
  {{- end }}
  {{- with $egress }}
  egress:
    {{- toYaml . | nindent 4 }}
    {{- if eq $section "agent" }}
    # An agent can do nothing without the master, so the user's rules need not name it.
    - ports: [{port: grpc}]
      to:
        - podSelector:
            matchLabels: {{- include "nodefacts.selector" "master" | nindent 14 }}
    {{- end }}
  {{- end }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}

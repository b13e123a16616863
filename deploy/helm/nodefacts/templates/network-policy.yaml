{{- if .Values.networkPolicy.enabled }}
{{- if and .Values.topology.lldp (not .Values.networkPolicy.nodeCIDRs) }}
{{- fail "with topology.lldp the agents use the host's network; set networkPolicy.nodeCIDRs" }}
{{- end }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "nodefacts.metadata" (list . "nodefacts-master" "master") | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "nodefacts.selector" "master" | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: http}]
    - ports: [{port: grpc}]
      from:
        - podSelector:
            matchLabels: {{- include "nodefacts.selector" "agent" | nindent 14 }}
        - podSelector:
            matchLabels: {{- include "nodefacts.selector" "gpu-agent" | nindent 14 }}
        {{- range .Values.networkPolicy.nodeCIDRs }}
        - ipBlock: {cidr: {{ . | quote }}}
        {{- end }}
{{- end }}

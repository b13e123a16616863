{{- if .Values.networkPolicy.enabled }}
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
{{- end }}

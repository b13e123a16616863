{{- /* An upgrade with --reuse-values from a release without this value leaves it unset. */}}
{{- if dig "enabled" true (.Values.flowSchema | default dict) }}
# Without this, the Leases would queue behind our own patches and every other workload's requests.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata: {{- include "nodefacts.clusterMetadata" (list . "nodefacts-leader-election" "master") | nindent 2 }}
spec:
  priorityLevelConfiguration: {name: leader-election}
  matchingPrecedence: 250
  distinguisherMethod: {type: ByUser}
  rules:
    - subjects:
        {{- range list "master" "placer" }}
        - kind: ServiceAccount
          serviceAccount: {name: nodefacts-{{ . }}, namespace: {{ $.Release.Namespace }}}
        {{- end }}
      resourceRules:
        - apiGroups: [coordination.k8s.io]
          resources: [leases]
          namespaces: [{{ .Release.Namespace }}]
          verbs: [get, create, update]
{{- end }}

{{- /* An upgrade with --reuse-values from a release without this value leaves it unset. */}}
{{- if and (include "nodefacts.enabled" .) (dig "enabled" true (.Values.flowSchema | default dict)) }}
# Without this, the Leases would queue behind our own patches and every other workload's requests.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata: {{- include "nodefacts.clusterMetadata" (dict "root" . "name" "nodefacts-leader-election" "component" "master") | nindent 2 }}
spec:
  priorityLevelConfiguration: {name: leader-election}
  matchingPrecedence: 250
  distinguisherMethod: {type: ByUser}
  rules:
    - subjects:
        {{- range list "master" "placer" }}
        - kind: ServiceAccount
          serviceAccount: {name: nodefacts-{{ . }}, namespace: {{ include "nodefacts.namespace" $ | quote }}}
        {{- end }}
      resourceRules:
        - apiGroups: [coordination.k8s.io]
          resources: [leases]
          namespaces: [{{ include "nodefacts.namespace" . | quote }}]
          verbs: [get, create, update]
{{- end }}

{{- if .Values.pruneOnUninstall }}
{{- $hook := dict "helm.sh/hook" "post-delete" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "nodefacts.metadata" (list . "nodefacts-prune" "prune") | nindent 2 }}
  annotations: {{- toYaml $hook | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{- include "nodefacts.clusterMetadata" (list . "nodefacts-prune" "prune") | nindent 2 }}
  annotations: {{- toYaml $hook | nindent 4 }}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, patch]}
  - {apiGroups: [""], resources: [nodes/status], verbs: [patch]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [nodefacts-master], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {{- include "nodefacts.clusterMetadata" (list . "nodefacts-prune" "prune") | nindent 2 }}
  annotations: {{- toYaml $hook | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: nodefacts-prune}
subjects:
  - {kind: ServiceAccount, name: nodefacts-prune, namespace: {{ .Release.Namespace }}}
---
apiVersion: batch/v1
kind: Job
metadata: {{- include "nodefacts.metadata" (list . "nodefacts-prune" "prune") | nindent 2 }}
  annotations: {{- merge (dict "helm.sh/hook-weight" "1") $hook | toYaml | nindent 4 }}
spec:
  template:
    metadata:
      labels: {{- include "nodefacts.selector" "prune" | nindent 8 }}
    spec:
      {{- include "nodefacts.pod" . | nindent 6 }}
      enableServiceLinks: false
      serviceAccountName: nodefacts-prune
      # prune refuses until the master's Lease has run out, so the first try may fail.
      restartPolicy: OnFailure
      tolerations:
        - operator: Exists
      nodeSelector: {kubernetes.io/os: linux}
      containers:
        - name: prune
          {{- include "nodefacts.image" . | nindent 10 }}
          args: [prune]
          {{- include "nodefacts.restricted" . | nindent 10 }}
{{- end }}

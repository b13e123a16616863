{{- define "nodefacts.prunePod" }}
{{- /* prune refuses until the master's Lease has run out, so the first try may fail. */}}
restartPolicy: OnFailure
args: [prune]
{{- end }}

{{- /* The annotations of every object of the Job, since the release's own objects are gone by then. */}}
{{- define "nodefacts.pruneHook" }}
helm.sh/hook: post-delete
helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end }}

{{- if and (include "nodefacts.enabled" .) .Values.pruneOnUninstall }}
{{- $hook := include "nodefacts.pruneHook" . | fromYaml }}
{{ include "nodefacts.serviceAccount" (dict "root" . "section" "prune" "hook" $hook) }}
{{- if include "nodefacts.createsRoles" (dict "root" . "section" "prune") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{- include "nodefacts.clusterMetadata" (dict "root" . "name" "nodefacts-prune" "component" "prune" "annotations" $hook) | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, patch]}
  - {apiGroups: [""], resources: [nodes/status], verbs: [patch]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [nodefacts-master], verbs: [list]}
  {{- if include "nodefacts.numa" . }}
  - {apiGroups: [topology.node.k8s.io], resources: [noderesourcetopologies], verbs: [list, deletecollection]}
  {{- end }}
---
{{ include "nodefacts.binding" (dict "root" . "kind" "ClusterRole" "component" "prune" "annotations" $hook) }}
{{- end }}
{{- $annotations := merge (dict "helm.sh/hook-weight" "1") $hook (dig "jobAnnotations" dict (.Values.prune | default dict)) }}
---
apiVersion: batch/v1
kind: Job
metadata: {{- include "nodefacts.metadata" (dict "root" . "name" "nodefacts-prune" "component" "prune" "annotations" $annotations) | nindent 2 }}
spec:
  template: {{- include "nodefacts.pod" (dict "root" . "section" "prune" "component" "prune" "own" (include "nodefacts.prunePod" .)) | nindent 4 }}
{{- end }}

{{- if and (include "nodefacts.enabled" .) (include "nodefacts.createsRoles" (dict "root" . "section" "master")) }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{- include "nodefacts.clusterMetadata" (dict "root" . "name" "nodefacts-master" "component" "master") | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [namespaces], verbs: [list, watch]}
  - {apiGroups: [apps], resources: [daemonsets], verbs: [list, watch]}
  - apiGroups: [nfd.k8s-sigs.io]
    resources: [nodefeaturerules, nodefeatures, nodefeaturegroups]
    verbs: [list, watch]
  - {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
  - {apiGroups: [nodefacts.io], resources: [hardwarefaults], verbs: [list, watch]}
  # These two are read only at a fault and for `status NODE`, to find the pods on a device.
  - {apiGroups: [""], resources: [pods], verbs: [get]}
  - {apiGroups: [resource.k8s.io], resources: [resourceslices], verbs: [list]}
  {{- if include "nodefacts.numa" . }}
  # Where the API server guards owner references, only someone who may delete an object may change its owner.
  - apiGroups: [topology.node.k8s.io]
    resources: [noderesourcetopologies]
    verbs: [list, watch{{ if not .Values.master.dryRun }}, create, patch, delete{{ end }}]
  {{- end }}
  {{- if not .Values.master.dryRun }}
  - {apiGroups: [nodefacts.io], resources: [hardwarefaults], verbs: [create, patch, delete]}
  - {apiGroups: [""], resources: [nodes, nodes/status], verbs: [patch]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
  # These are listed only after a label has lost a value, to tell the workloads that it strands.
  - {apiGroups: [""], resources: [pods], verbs: [list]}
  - {apiGroups: [apps], resources: [deployments, statefulsets, replicasets], verbs: [list]}
  - {apiGroups: [batch], resources: [jobs, cronjobs], verbs: [list]}
  - {apiGroups: [nfd.k8s-sigs.io], resources: [nodefeaturegroups/status], verbs: [patch]}
  - {apiGroups: [nfd.k8s-sigs.io], resources: [nodefeatures], verbs: [delete]}
  {{- end }}
---
{{ include "nodefacts.binding" (dict "root" . "kind" "ClusterRole" "component" "master") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- include "nodefacts.metadata" (dict "root" . "name" "nodefacts-master" "component" "master") | nindent 2 }}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [nodefacts-master]
    verbs: [get, list, watch, update]
  - {apiGroups: [""], resources: [configmaps], resourceNames: [nodefacts-ca], verbs: [get, update]}
  {{- include "nodefacts.secretRule" (dict "supplied" .Values.tls.existingSecret "own" "nodefacts-tls") | nindent 2 }}
---
{{ include "nodefacts.binding" (dict "root" . "kind" "Role" "component" "master") }}
{{- with .Values.gpuConfig.namespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- include "nodefacts.clusterMetadata" (dict "root" $ "name" "nodefacts-gpu-config" "component" "master") | nindent 2 }}
  namespace: {{ quote . }}
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [{{ $.Values.gpuConfig.configMap | quote }}]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{- include "nodefacts.clusterMetadata" (dict "root" $ "name" "nodefacts-gpu-config" "component" "master") | nindent 2 }}
  namespace: {{ quote . }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: nodefacts-gpu-config}
subjects:
  - {kind: ServiceAccount, name: nodefacts-master, namespace: {{ include "nodefacts.namespace" $ | quote }}}
{{- end }}
{{- end }}

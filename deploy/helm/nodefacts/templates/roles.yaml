{{- if and (include "nodefacts.enabled" .) (include "nodefacts.createsRoles" (dict "root" .)) }}
{{- /* These roles are for people. The chart binds them to nobody. */}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{- include "nodefacts.clusterMetadata" (dict "root" . "name" "nodefacts-reader" "component" "people") | nindent 2 }}
# It shows the hardware, and no one's pods or secrets.
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, watch]}
  - {apiGroups: [resource.k8s.io], resources: [resourceslices, deviceclasses], verbs: [get, list, watch]}
  - {apiGroups: [scheduling.k8s.io], resources: [priorityclasses], verbs: [get, list, watch]}
  - {apiGroups: [node.k8s.io], resources: [runtimeclasses], verbs: [get, list, watch]}
  - apiGroups: [nfd.k8s-sigs.io]
    resources: [nodefeaturerules, nodefeaturegroups]
    verbs: [get, list, watch]
  - apiGroups: [scheduling.koordinator.sh]
    resources: [clusternetworktopologies]
    verbs: [get, list, watch]
  # The commands find the master's namespace by this one Lease.
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [nodefacts-master], verbs: [get, list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{- include "nodefacts.clusterMetadata" (dict "root" . "name" "nodefacts-ledger" "component" "people") | nindent 2 }}
# A HardwareFault names the pods that had its device, whoever they belong to.
rules:
  - {apiGroups: [nodefacts.io], resources: [hardwarefaults], verbs: [get, list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- include "nodefacts.metadata" (dict "root" . "name" "nodefacts-query" "component" "people") | nindent 2 }}
# It opens the master's query port, which knows the pods on every GPU.
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [nodefacts-master], verbs: [get, list]}
  - {apiGroups: [""], resources: [pods], verbs: [get]}
  - {apiGroups: [""], resources: [pods/portforward], verbs: [get, create]}
{{- end }}

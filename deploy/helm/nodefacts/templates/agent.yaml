{{- /* Takes `gpu`, which says which agent is meant, and `root`. */}}
{{- define "nodefacts.agentPod" }}
{{- $root := .root }}
{{- $agent := include "nodefacts.settings" (dict "root" $root "section" "agent") | fromJson }}
{{- $topology := $root.Values.topology }}
{{- /* The agent takes the master's address from the links, and so needs no DNS. CoreDNS may be
waiting for it. */}}
enableServiceLinks: true
automountServiceAccountToken: false
onHost: true
{{- /* Only root may open the kubelet's socket. */}}
asRoot: {{ include "nodefacts.numa" $root | default "false" }}
gpu: {{ .gpu }}
tolerations: {{- include "nodefacts.ownTaints" $root | nindent 2 }}
{{- /* A dry run writes no label of ours, so GFD's label counts too. It counts afterwards as well,
or leaving the dry run would replace every GPU agent twice. */}}
{{- $signs := list "feature.node.kubernetes.io/gpu-pci" "feature.node.kubernetes.io/gpu-tegra" "nvidia.com/gpu.product" }}
{{- /* Only a privileged agent can read the kernel log, where amdgpu reports its fatal errors. */}}
{{- $vendor := "feature.node.kubernetes.io/accelerator.vendor" }}
{{- $onlyMachines := include "nodefacts.onlyMachines" $root | trim | nindent 4 }}
nodeTerms:
  {{- if .gpu }}
  {{- range $signs }}
  -
    - {key: {{ . }}, operator: Exists}
    {{- $onlyMachines }}
  {{- end }}
  -
    - {key: {{ $vendor }}, operator: In, values: [amd]}
    {{- $onlyMachines }}
  {{- else }}
  -
    {{- range $signs }}
    - {key: {{ . }}, operator: DoesNotExist}
    {{- end }}
    - {key: {{ $vendor }}, operator: NotIn, values: [amd]}
    {{- $onlyMachines }}
  {{- end }}
{{- if and $topology.lldp (not .gpu) }}
netRaw: true
{{- /* Only through a file's capability can a user who is not root keep CAP_NET_RAW. */}}
command: [/opt/nodefacts/bin/python-net-raw, -P, -m, nodefacts]
{{- end }}
args:
  - agent
  - --master=nodefacts-master.{{ include "nodefacts.namespace" $root }}.svc:8080
  - --root=/host
  - --http=:{{ $agent.ports.healthPort }}
  {{- if $topology.lldp }}
  - --lldp
  {{- range $topology.lldpInterfaces }}
  - {{ print "--lldp-interface=" . | quote }}
  {{- end }}
  {{- end }}
  {{- range $agent.driverRoots }}
  - {{ print "--driver-root=" . | quote }}
  {{- end }}
  {{- with $agent.kubeletRoot }}
  - {{ print "--kubelet-root=" . | quote }}
  {{- end }}
  {{- with $agent.machineTypeFile }}
  - {{ print "--machine-type-file=" . | quote }}
  {{- end }}
  {{- if include "nodefacts.numa" $root }}
  {{- include "nodefacts.numaFlags" $root.Values.topologyUpdater | nindent 2 }}
  {{- end }}
  {{- include "nodefacts.logFlags" $root | nindent 2 }}
env:
  - name: NODEFACTS_NODE_NAME
    valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
  {{- if .gpu }}
  {{- /* With these, `nodefacts selftest` in this pod looks where the agent does. */}}
  - {name: NODEFACTS_ROOT, value: /host}
  {{- with $agent.driverRoots }}
  - {name: NODEFACTS_DRIVER_ROOT, value: {{ join " " . | quote }}}
  {{- end }}
  {{- end }}
ports:
  - {name: http, containerPort: {{ $agent.ports.healthPort }}}
readiness: {path: /readyz, periodSeconds: 30}
volumeMounts:
  - name: host
    mountPath: /host
    readOnly: true
    {{- if .gpu }}
    {{- /* The driver container's root is mounted after this pod has started. */}}
    mountPropagation: {{ $agent.gpuMountPropagation | default "HostToContainer" }}
    {{- end }}
  - {name: identity, mountPath: /var/run/nodefacts, readOnly: true}
volumes:
  - {name: host, hostPath: {path: /, type: Directory}}
  - name: identity
    projected:
      sources:
        - serviceAccountToken: {path: token, audience: nodefacts, expirationSeconds: 600}
        {{- /* Naming the key makes the kubelet wait until the master has published it. */}}
        - configMap: {name: nodefacts-ca, items: [{key: ca.crt, path: ca.crt}]}
{{- end }}

{{- /* Takes the values under topologyUpdater. */}}
{{- define "nodefacts.numaFlags" -}}
- --numa
- --numa-interval={{ .updateInterval | default "60s" }}
{{- if not (dig "podSetFingerprint" true .) }}
- --no-numa-fingerprint
{{- end }}
{{- with .kubeletConfigPath }}
- {{ print "--kubelet-config=" . | quote }}
{{- end }}
{{- range $node, $resources := (.config | default dict).excludeList }}
{{- range $resources }}
- {{ printf "--numa-exclude=%s=%s" $node . | quote }}
{{- end }}
{{- end }}
{{- end }}

{{- /* Keeps a pod off the Nodes that are no machines. */}}
{{- define "nodefacts.onlyMachines" }}
{{- range $key, $value := .Files.Get "files/no-machine.yaml" | fromYaml }}
- {key: {{ $key }}, operator: NotIn, values: [{{ $value }}]}
{{- end }}
{{- end }}

{{- if include "nodefacts.enabled" . }}
# It has no right to any object. Its token only proves which node a report comes from.
{{ include "nodefacts.serviceAccount" (dict "root" . "section" "agent") }}
automountServiceAccountToken: false
{{- if and (include "nodefacts.openshift" .) (include "nodefacts.createsRoles" (dict "root" . "section" "agent")) }}
---
# No lesser SCC allows a mount of the host's root.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- include "nodefacts.metadata" (dict "root" . "name" "nodefacts-agent" "component" "agent") | nindent 2 }}
rules:
  - apiGroups: [security.openshift.io]
    resources: [securitycontextconstraints]
    resourceNames: [privileged]
    verbs: [use]
---
{{ include "nodefacts.binding" (dict "root" . "kind" "Role" "component" "agent") }}
{{- end }}
{{- range $component := list "agent" "gpu-agent" }}
{{- $own := include "nodefacts.agentPod" (dict "root" $ "gpu" (eq $component "gpu-agent")) }}
---
{{ include "nodefacts.daemonSet" (dict "root" $ "section" "agent" "component" $component "own" $own) }}
{{- end }}
{{- end }}

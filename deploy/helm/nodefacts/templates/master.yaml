{{- define "nodefacts.masterPod" }}
{{- $gpuConfig := .Values.gpuConfig.configMap | default (empty .Values.gpuConfig.files | ternary "" "nodefacts-gpu-config") }}
{{- /* A ConfigMap of another namespace cannot be mounted, so the master watches it. */}}
{{- if .Values.gpuConfig.namespace }}
{{- $_ := required "gpuConfig.namespace needs gpuConfig.configMap" .Values.gpuConfig.configMap }}
{{- $gpuConfig = "" }}
{{- end }}
{{- if and .Values.gpuConfig.configMap .Values.gpuConfig.files }}
{{- fail "set gpuConfig.configMap or gpuConfig.files, not both" }}
{{- end }}
{{- $files := .Values.topology.files }}
{{- $dump := .Values.topology.ibnetdiscoverConfigMap }}
{{- if and $dump $files.ibnetdiscover }}
{{- fail "set topology.ibnetdiscoverConfigMap or topology.files.ibnetdiscover, not both" }}
{{- end }}
{{- $settings := include "nodefacts.settings" (dict "root" . "section" "master") | fromJson }}
{{- $ports := $settings.ports }}
{{- /* The schema cannot look inside these. An edit of one starts a new master, which refuses
what is wrong, so that the rollout fails while the old masters still run. */}}
{{- $config := .Values.config | default dict }}
{{- $selector := dig "nodeFeatureNamespaceSelector" nil ($config.restrictions | default dict) }}
{{- $custom := dig "custom" nil ($config.sources | default dict) }}
{{- $switches := dig "switchPattern" nil ($config.topology | default dict) }}
{{- with compact (list .Values.configFiles (and .Values.configFiles $config.leaderElection) .Values.gpuConfig.files $files.map $files.ibnetdiscover $files.slurm $custom $selector $switches $config.expect) }}
annotations:
  nodefacts.nfd.node.kubernetes.io/files: {{ toJson . | sha256sum | quote }}
{{- end }}
tolerations: {{- include "nodefacts.ownTaints" . | nindent 2 }}
args:
  - master
  - --listen=:{{ $ports.grpcPort }}
  - --http=:{{ $ports.port }}
  - --query=127.0.0.1:{{ $ports.queryPort }}
  - --leader-elect
  - --namespace={{ include "nodefacts.namespace" . }}
  - --tls-name=nodefacts-master.{{ include "nodefacts.namespace" . }}.svc
  - --tls-lifetime={{ .Values.tls.lifetime }}
  {{- with .Values.tls.existingSecret }}
  - --tls-secret={{ . }}
  - --tls-supplied
  {{- end }}
  {{- range $name, $_ := .Values.configFiles }}
  - --config=/etc/nodefacts/config/{{ $name }}
  {{- end }}
  - --config=/etc/nodefacts/config/nodefacts.yaml
  {{- if $gpuConfig }}
  - --gpu-config=/etc/nodefacts/gpu
  {{- end }}
  {{- with .Values.gpuConfig.namespace }}
  - --gpu-config-map={{ . }}/{{ $.Values.gpuConfig.configMap }}
  {{- end }}
  {{- range $name, $flag := dict "map" "topology-map" "ibnetdiscover" "ibnetdiscover" "slurm" "slurm-topology" }}
  {{- if get $files $name }}
  - --{{ $flag }}=/etc/nodefacts/topology/{{ $name }}
  {{- end }}
  {{- end }}
  {{- if $dump }}
  - --ibnetdiscover=/etc/nodefacts/dump/ibnetdiscover
  {{- end }}
  {{- if include "nodefacts.numa" . }}
  - --numa
  {{- end }}
  {{- if .Values.master.dryRun }}
  - --dry-run
  {{- end }}
  {{- include "nodefacts.logFlags" . | nindent 2 }}
ports:
  - {name: grpc, containerPort: {{ $ports.grpcPort }}}
  - {name: http, containerPort: {{ $ports.port }}}
  {{- if $settings.hostNetwork }}
  {{- /* This port is the host's too, so the scheduler must know that it is taken. */}}
  - {name: query, containerPort: {{ $ports.queryPort }}}
  {{- end }}
{{- if $settings.hostNetwork }}
env:
  - name: NODEFACTS_POD_NAME
    valueFrom: {fieldRef: {fieldPath: metadata.name}}
{{- end }}
readiness: {path: "/readyz?exclude=partial", periodSeconds: 5}
volumeMounts:
  - {name: config, mountPath: /etc/nodefacts/config, readOnly: true}
  {{- if $gpuConfig }}
  - {name: gpu-config, mountPath: /etc/nodefacts/gpu, readOnly: true}
  {{- end }}
  {{- if compact (values $files) }}
  - {name: topology, mountPath: /etc/nodefacts/topology, readOnly: true}
  {{- end }}
  {{- if $dump }}
  - {name: dump, mountPath: /etc/nodefacts/dump, readOnly: true}
  {{- end }}
volumes:
  {{- if compact (values $files) }}
  - {name: topology, configMap: {name: nodefacts-topology}}
  {{- end }}
  {{- with $dump }}
  - {name: dump, configMap: {name: {{ . }}}}
  {{- end }}
  - {name: config, configMap: {name: nodefacts-config}}
  {{- with $gpuConfig }}
  - {name: gpu-config, configMap: {name: {{ . }}}}
  {{- end }}
{{- end }}

{{- if include "nodefacts.enabled" . }}
{{ include "nodefacts.serviceAccount" (dict "root" . "section" "master") }}
---
{{ include "nodefacts.deployment" (dict "root" . "section" "master" "own" (include "nodefacts.masterPod" .)) }}
---
apiVersion: v1
kind: Service
metadata: {{- include "nodefacts.metadata" (dict "root" . "name" "nodefacts-master" "component" "master") | nindent 2 }}
spec:
  selector: {{- include "nodefacts.selector" "master" | nindent 4 }}
  ports:
    - {name: grpc, port: 8080, targetPort: grpc, appProtocol: tls}
    - {name: http, port: 8081, targetPort: http}
{{- end }}

{{/* Names are fixed, since a cluster can have only one writer of these labels. */}}

{{- define "nodefacts.selector" -}}
app.kubernetes.io/name: nodefacts
app.kubernetes.io/component: {{ . }}
{{- end }}

{{/* Takes the root, the object's name and its component. */}}
{{- define "nodefacts.clusterMetadata" -}}
{{- $root := index . 0 -}}
name: {{ index . 1 }}
labels:
  {{- include "nodefacts.selector" (index . 2) | nindent 2 }}
  app.kubernetes.io/instance: {{ $root.Release.Name }}
  app.kubernetes.io/version: {{ $root.Chart.AppVersion | quote }}
{{- end }}

{{- define "nodefacts.metadata" -}}
namespace: {{ (first .).Release.Namespace }}
{{ include "nodefacts.clusterMetadata" . }}
{{- end }}

{{- define "nodefacts.pod" -}}
{{- with .Values.image.pullSecrets | default (dig "imagePullSecrets" list (.Values.global | default dict)) }}
imagePullSecrets:
  {{- range . }}
  - {{ kindIs "string" . | ternary (dict "name" .) . | toJson }}
  {{- end }}
{{- end }}
{{- end }}

{{- define "nodefacts.image" -}}
image: {{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
{{- end }}

{{- define "nodefacts.logFlags" -}}
- --log-format={{ .Values.log.format }}
- --log-level={{ .Values.log.level }}
{{- end }}

{{/* Not empty on OpenShift. An upgrade with --reuse-values leaves newer values unset. */}}
{{- define "nodefacts.openshift" -}}
{{- $detected := .Capabilities.APIVersions.Has "security.openshift.io/v1" -}}
{{- if kindIs "bool" .Values.openshift | ternary .Values.openshift $detected }}true{{ end -}}
{{- end }}

{{/* For a pod that mounts nothing of the host. OpenShift gives it a user of the namespace's. */}}
{{- define "nodefacts.restricted" -}}
{{- $anyUser := or (include "nodefacts.openshift" .) (eq (toString .Values.fixedUser) "false") -}}
{{ include "nodefacts.unprivileged" (dict "anyUser" $anyUser) }}
{{- end }}

{{- define "nodefacts.unprivileged" -}}
securityContext:
  runAsNonRoot: true
  {{- if not .anyUser }}
  runAsUser: 65532
  runAsGroup: 65532
  {{- end }}
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]{{ if .netRaw }}, add: [NET_RAW]{{ end }}}
  seccompProfile: {type: RuntimeDefault}
{{- end }}

{{/* Keeps a pod off the Nodes that are no machines. */}}
{{- define "nodefacts.onlyMachines" -}}
{{- range $key, $value := .Files.Get "files/no-machine.yaml" | fromYaml }}
- {key: {{ $key }}, operator: NotIn, values: [{{ $value }}]}
{{- end }}
{{- end }}

{{/* Takes the path of the readiness probe, and its period. */}}
{{- define "nodefacts.probes" -}}
startupProbe:
  httpGet: {path: /healthz, port: http}
  periodSeconds: 2
  timeoutSeconds: 5
  failureThreshold: 150
livenessProbe:
  httpGet: {path: /healthz, port: http}
  periodSeconds: 60
  timeoutSeconds: 20
readinessProbe:
  httpGet: {path: {{ index . 0 | quote }}, port: http}
  periodSeconds: {{ index . 1 }}
  timeoutSeconds: 10
{{- end }}

{{/* Takes the root, the kind of binding, its name and the role's, and the ServiceAccount. */}}
{{- define "nodefacts.binding" -}}
{{- $root := index . 0 -}}
{{- $kind := index . 1 -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata: {{- include (eq $kind "Role" | ternary "nodefacts.metadata" "nodefacts.clusterMetadata") (list $root (index . 2) (index . 3)) | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ index . 2 }}}
subjects:
  - {kind: ServiceAccount, name: nodefacts-{{ index . 3 }}, namespace: {{ $root.Release.Namespace }}}
{{- end }}

{{/* A match condition. Karpenter copies its pool's labels onto a new Node, and deletes a Node on
which that is refused. */}}
{{- define "nodefacts.notARegistration" -}}
- name: not-a-registration
  expression: >-
    !(oldObject.?spec.?taints.orValue([]).exists(taint,
    taint.key in {{ .Files.Get "files/registration-taints.txt" | trim | splitList "\n" | toJson }})
    || (object.metadata.?labels[?"karpenter.sh/registered"].hasValue()
    && !oldObject.metadata.?labels[?"karpenter.sh/registered"].hasValue()))
{{- end }}

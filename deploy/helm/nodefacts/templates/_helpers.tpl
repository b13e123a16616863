{{/* Names are fixed, since a cluster can have only one writer of these labels.

An upgrade with --reuse-values leaves unset every value that the older chart lacked. So each
template gives a newer value its default itself.

A template that answers yes or no gives `true` or nothing. */}}

{{- define "nodefacts.enabled" -}}
{{- if ne (toString .Values.enabled) "false" }}true{{ end -}}
{{- end }}

{{- define "nodefacts.numa" -}}
{{- if (.Values.topologyUpdater | default dict).enable }}true{{ end -}}
{{- end }}

{{- define "nodefacts.namespace" -}}
{{- .Values.namespaceOverride | default .Release.Namespace -}}
{{- end }}

{{- define "nodefacts.openshift" -}}
{{- $detected := .Capabilities.APIVersions.Has "security.openshift.io/v1" -}}
{{- if kindIs "bool" .Values.openshift | ternary .Values.openshift $detected }}true{{ end -}}
{{- end }}

{{/* Takes the name of a component. */}}
{{- define "nodefacts.selector" -}}
app.kubernetes.io/name: nodefacts
app.kubernetes.io/component: {{ . }}
{{- end }}

{{/* Takes `root`, `name` and `component`, and optionally `labels` and `annotations`. */}}
{{- define "nodefacts.clusterMetadata" -}}
{{- $labels := include "nodefacts.selector" .component | fromYaml -}}
{{- $release := dict "app.kubernetes.io/instance" .root.Release.Name "app.kubernetes.io/version" .root.Chart.AppVersion -}}
name: {{ .name }}
labels: {{- mergeOverwrite $labels $release (.root.Values.commonLabels | default dict) (.labels | default dict) | toYaml | nindent 2 }}
{{- with .annotations }}
annotations: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{/* Takes the same, for an object in our namespace. */}}
{{- define "nodefacts.metadata" -}}
namespace: {{ include "nodefacts.namespace" .root | quote }}
{{ include "nodefacts.clusterMetadata" . }}
{{- end }}

{{/* Takes `root` and a parsed `crd`. It outlasts an uninstall, since its objects would go with it. */}}
{{- define "nodefacts.keptCRD" -}}
{{- $_ := merge .crd.metadata (dict "annotations" (dict "helm.sh/resource-policy" "keep")) -}}
{{- with .root.Values.commonLabels }}
{{- $_ := set $.crd.metadata "labels" . }}
{{- end }}
{{- toYaml .crd }}
{{- end }}

{{/* Takes `root` and the `file` of a CRD. Helm never applies the folder crds on an upgrade, so a CRD
that we upgrade is a template. One that was applied by other means is left alone. */}}
{{- define "nodefacts.upgradedCRD" -}}
{{- $crd := .root.Files.Get .file | fromYaml }}
{{- $found := lookup $crd.apiVersion $crd.kind "" $crd.metadata.name }}
{{- $owner := dig "metadata" "annotations" dict $found }}
{{- $release := .root.Release }}
{{- $isOurs := and (eq (get $owner "meta.helm.sh/release-name") $release.Name) (eq (get $owner "meta.helm.sh/release-namespace") $release.Namespace) }}
{{- if or (not $found) $isOurs }}
{{- include "nodefacts.keptCRD" (dict "root" .root "crd" $crd) }}
{{- end }}
{{- end }}

{{- define "nodefacts.logFlags" -}}
- --log-format={{ .Values.log.format }}
- --log-level={{ .Values.log.level }}
{{- end }}

{{/* The tolerations of the taints that end only with the help of a master and an agent: they lift
the startup taint, and a node comes back into service only once they have seen its repair. */}}
{{- define "nodefacts.ownTaints" -}}
{{- $config := .Values.config | default dict }}
{{- with $config.startupTaint }}
- {key: {{ quote . }}, operator: Exists}
{{- end }}
{{- $prefix := "status-taint.cluster-autoscaler.kubernetes.io" }}
{{- $healthTaint := ($config.health | default dict).taintKey | default (print $prefix "/hardware-fault") }}
{{- range list $healthTaint (print $prefix "/quarantine") }}
- {key: {{ quote . }}, operator: Exists, effect: NoSchedule}
{{- end }}
{{- end }}

{{/* Takes `root`, and the `section` of the values whose roles are meant. The roles for people have none. */}}
{{- define "nodefacts.createsRoles" -}}
{{- $section := get .root.Values (.section | default "") | default dict -}}
{{- if and (dig "create" true (.root.Values.rbac | default dict)) (dig "rbac" "create" true $section) }}true{{ end -}}
{{- end }}

{{/* Takes `root`, the `kind` of role and the `component`, and optionally `annotations`. It binds the
component's role to its ServiceAccount, which has the same name. */}}
{{- define "nodefacts.binding" -}}
{{- $name := print "nodefacts-" .component -}}
{{- $metadata := eq .kind "Role" | ternary "nodefacts.metadata" "nodefacts.clusterMetadata" -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ .kind }}Binding
metadata: {{- include $metadata (dict "root" .root "name" $name "component" .component "annotations" .annotations) | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ .kind }}, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ include "nodefacts.namespace" .root | quote }}}
{{- end }}

{{/* Takes the names of a daemon's `own` Secret and of a `supplied` one, which it may only read. */}}
{{- define "nodefacts.secretRule" -}}
- apiGroups: [""]
  resources: [secrets]
  resourceNames: [{{ .supplied | default .own | quote }}]
  verbs: [get{{ if not .supplied }}, update{{ end }}]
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

{{/* Gives JSON that maps the section of each workload that is installed to its components. */}}
{{- define "nodefacts.workloads" -}}
{{- $workloads := dict "master" (list "master") "agent" (list "agent" "gpu-agent") }}
{{- if .Values.placer.enabled }}
{{- $_ := set $workloads "placer" (list "placer") }}
{{- end }}
{{- if .Values.pruneOnUninstall }}
{{- $_ := set $workloads "prune" (list "prune") }}
{{- end }}
{{- toJson $workloads }}
{{- end }}

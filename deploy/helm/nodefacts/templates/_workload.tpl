{{/* Every workload is made here, so that a value means the same in each section of the values.

A workload's file gives `own`: YAML with what the program needs. All keys but `args` are optional.

  command, args, env, ports, volumeMounts, volumes, restartPolicy, enableServiceLinks,
  automountServiceAccountToken   These go into the pod or its container.
  annotations    These are added to the user's annotations of the pod.
  tolerations    These are added to the user's tolerations.
  nodeTerms      A node must match one of these lists of expressions, and the user's affinity too.
  readiness      This has the `path` and `periodSeconds` of a daemon. A pod without it has no probes.
  onHost         The pod mounts the host, and so keeps our user on OpenShift too.
  netRaw         The container needs CAP_NET_RAW.
  gpu            The container is privileged, and takes `gpuResources` and `gpuSecurityContext`. */}}

{{/* Takes `root` and `section`. Gives that section as JSON, with the defaults that a newer value or
another section decides, and with `ports`, which maps the name of each port's value to its number. */}}
{{- define "nodefacts.settings" -}}
{{- $values := .root.Values }}
{{- $settings := get $values .section | default dict | deepCopy }}
{{- $ports := dict }}
{{- if eq .section "master" }}
  {{- $ports = dict "grpcPort" 8080 "port" 8081 "queryPort" 8082 }}
{{- else if eq .section "agent" }}
  {{- $ports = dict "healthPort" 8479 }}
  {{- $_ := set $settings "hostNetwork" (or $settings.hostNetwork $values.topology.lldp) }}
{{- else if eq .section "placer" }}
  {{- $ports = dict "port" 10250 "healthPort" 8081 }}
  {{- /* The placer runs where the master may. The master's pod affinities name the master's pods,
  and so are not taken. */}}
  {{- $masters := pick $values.master "priorityClassName" "nodeSelector" "tolerations" }}
  {{- $_ := set $masters "affinity" (pick ($values.master.affinity | default dict) "nodeAffinity") }}
  {{- range $key, $value := $masters }}
    {{- $_ := set $settings $key (get $settings $key | default $value) }}
  {{- end }}
{{- end }}
{{- if and (has .section (list "agent" "prune")) (not (hasKey $settings "tolerations")) }}
  {{- $_ := set $settings "tolerations" (list (dict "operator" "Exists")) }}
{{- end }}
{{- range $key, $default := $ports }}
  {{- $_ := set $ports $key (get $settings $key | default $default) }}
{{- end }}
{{- $_ := set $settings "ports" $ports }}
{{- $_ := set $settings "priorityClassName" ($settings.priorityClassName | default "") }}
{{- toJson $settings }}
{{- end }}

{{/* Takes `root` and `section`, and optionally a `hook`, which is Helm's annotations for one. */}}
{{- define "nodefacts.serviceAccount" -}}
{{- $settings := include "nodefacts.settings" . | fromJson -}}
{{- $annotations := mergeOverwrite (dig "serviceAccount" "annotations" dict $settings) (.hook | default dict) -}}
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "nodefacts.metadata" (dict "root" .root "name" (print "nodefacts-" .section) "component" .section "annotations" $annotations) | nindent 2 }}
{{- end }}

{{/* Takes `root`, `section` and `own`. Gives a Deployment and its PodDisruptionBudget. */}}
{{- define "nodefacts.deployment" -}}
{{- $settings := include "nodefacts.settings" . | fromJson -}}
{{- $name := print "nodefacts-" .section -}}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "nodefacts.metadata" (dict "root" .root "name" $name "component" .section "annotations" $settings.deploymentAnnotations) | nindent 2 }}
spec:
  replicas: {{ $settings.replicas }}
  {{- include "nodefacts.revisionHistoryLimit" $settings | nindent 2 }}
  {{- if $settings.hostNetwork }}
  # An old pod goes first, since a new one may have no other node on which its ports are free.
  strategy:
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
  {{- end }}
  selector:
    matchLabels: {{- include "nodefacts.selector" .section | nindent 6 }}
  template: {{- include "nodefacts.pod" (dict "root" .root "section" .section "component" .section "own" .own "spread" true) | nindent 4 }}
{{- $budget := $settings.podDisruptionBudget | default dict }}
{{- if dig "enable" true $budget }}
{{- $limit := pick $budget "minAvailable" "maxUnavailable" }}
{{- if eq (len $limit) 2 }}
{{- fail (printf "set %s.podDisruptionBudget.minAvailable or maxUnavailable, not both" .section) }}
{{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "nodefacts.metadata" (dict "root" .root "name" $name "component" .section) | nindent 2 }}
spec:
  {{- $limit | default (dict "maxUnavailable" 1) | toYaml | nindent 2 }}
  unhealthyPodEvictionPolicy: {{ $budget.unhealthyPodEvictionPolicy | default "AlwaysAllow" }}
  selector:
    matchLabels: {{- include "nodefacts.selector" .section | nindent 6 }}
{{- end }}
{{- end }}

{{/* Takes `root`, `section`, `component` and `own`. */}}
{{- define "nodefacts.daemonSet" -}}
{{- $settings := include "nodefacts.settings" . | fromJson -}}
{{- $strategy := $settings.updateStrategy | default dict -}}
{{- if eq (toString $strategy.type) "OnDelete" }}
  {{- if $strategy.rollingUpdate }}
    {{- fail (printf "%s.updateStrategy.rollingUpdate has no effect with the type OnDelete; remove one" .section) }}
  {{- end }}
{{- else if not $strategy.rollingUpdate }}
  {{- /* Labels stay while an agent is away, so many may restart at once. */}}
  {{- $_ := set $strategy "rollingUpdate" (dict "maxUnavailable" "25%") }}
{{- else if not (has (toString (dig "maxSurge" 0 $strategy.rollingUpdate)) (list "0" "0%")) }}
  {{- fail (printf "%s.updateStrategy cannot surge, because the master takes one agent for each node and the new pod would never be Ready; use maxUnavailable" .section) }}
{{- end -}}
apiVersion: apps/v1
kind: DaemonSet
metadata: {{- include "nodefacts.metadata" (dict "root" .root "name" (print "nodefacts-" .component) "component" .component "annotations" $settings.daemonsetAnnotations) | nindent 2 }}
spec:
  {{- include "nodefacts.revisionHistoryLimit" $settings | nindent 2 }}
  selector:
    matchLabels: {{- include "nodefacts.selector" .component | nindent 6 }}
  updateStrategy: {{- toYaml $strategy | nindent 4 }}
  template: {{- include "nodefacts.pod" . | nindent 4 }}
{{- end }}

{{/* Takes the settings. Zero is a limit too. */}}
{{- define "nodefacts.revisionHistoryLimit" -}}
{{- if not (kindIs "invalid" .revisionHistoryLimit) }}revisionHistoryLimit: {{ int .revisionHistoryLimit }}{{ end }}
{{- end }}

{{/* Takes `root`, `section`, `component` and `own`, and `spread` for replicas that should not share
a node. Gives the template of a pod. */}}
{{- define "nodefacts.pod" -}}
{{- $values := .root.Values }}
{{- $settings := include "nodefacts.settings" . | fromJson }}
{{- $own := fromYaml .own }}
{{- with $own.Error }}
{{- fail (printf "a value makes the pod of %s invalid YAML: %s" $.component .) }}
{{- end }}
{{- $parts := dict "root" .root "section" .section "settings" $settings "own" $own }}
{{- include "nodefacts.checkExtras" $parts }}
{{- $selector := include "nodefacts.selector" .component | fromYaml -}}
metadata:
  labels: {{- mergeOverwrite dict ($values.commonLabels | default dict) ($settings.labels | default dict) $selector | toYaml | nindent 4 }}
  {{- with mergeOverwrite dict ($settings.podAnnotations | default dict) ($own.annotations | default dict) }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  serviceAccountName: nodefacts-{{ .section }}
  {{- mergeOverwrite (dict "enableServiceLinks" false) (pick $own "enableServiceLinks" "automountServiceAccountToken" "restartPolicy") | toYaml | nindent 2 }}
  {{- with $values.image.pullSecrets | default (dig "imagePullSecrets" list ($values.global | default dict)) }}
  imagePullSecrets:
    {{- range . }}
    - {{ kindIs "string" . | ternary (dict "name" .) . | toJson }}
    {{- end }}
  {{- end }}
  {{- with $settings.priorityClassName }}
  priorityClassName: {{ quote . }}
  {{- end }}
  {{- if $settings.hostNetwork }}
  hostNetwork: true
  {{- end }}
  {{- with $settings.dnsPolicy | default (empty $settings.hostNetwork | ternary "" "ClusterFirstWithHostNet") }}
  dnsPolicy: {{ . }}
  {{- end }}
  {{- if and (eq (toString $settings.dnsPolicy) "None") (not (dig "dnsConfig" "nameservers" list $settings)) }}
  {{- fail (printf "%s.dnsPolicy None needs %s.dnsConfig.nameservers" .section .section) }}
  {{- end }}
  {{- with $settings.dnsConfig }}
  dnsConfig: {{- toYaml . | nindent 4 }}
  {{- end }}
  {{- with $settings.podSecurityContext }}
  securityContext: {{- toYaml . | nindent 4 }}
  {{- end }}
  nodeSelector: {{- merge (dict "kubernetes.io/os" "linux") ($settings.nodeSelector | default dict) | toYaml | nindent 4 }}
  {{- $tolerations := $settings.tolerations | default list }}
  {{- if not (has (dict "operator" "Exists") $tolerations) }}
  {{- $tolerations = concat $tolerations ($own.tolerations | default list) }}
  {{- end }}
  {{- with $tolerations }}
  tolerations: {{- toYaml . | nindent 4 }}
  {{- end }}
  {{- with include "nodefacts.affinity" $parts | fromJson }}
  affinity: {{- toYaml . | nindent 4 }}
  {{- end }}
  {{- if .spread }}
  topologySpreadConstraints:
    - maxSkew: 1
      topologyKey: kubernetes.io/hostname
      whenUnsatisfiable: ScheduleAnyway
      labelSelector:
        matchLabels: {{- toYaml $selector | nindent 10 }}
  {{- end }}
  containers:
    - name: {{ .section }}
      image: {{ include "nodefacts.image" .root | quote }}
      imagePullPolicy: {{ $values.image.pullPolicy }}
      terminationMessagePolicy: FallbackToLogsOnError
      {{- with pick $own "command" "ports" }}
      {{- toYaml . | nindent 6 }}
      {{- end }}
      args: {{- concat $own.args ($settings.extraArgs | default list) | toYaml | nindent 8 }}
      {{- with concat ($own.env | default list) ($settings.extraEnvs | default list) }}
      env: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- if $own.readiness }}
      {{- include "nodefacts.probes" $parts | nindent 6 }}
      {{- end }}
      securityContext: {{- include (empty $own.gpu | ternary "nodefacts.unprivileged" "nodefacts.privileged") $parts | nindent 8 }}
      {{- with empty $own.gpu | ternary $settings.resources $settings.gpuResources }}
      resources: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with concat ($own.volumeMounts | default list) ($settings.extraVolumeMounts | default list) }}
      volumeMounts: {{- toYaml . | nindent 8 }}
      {{- end }}
  {{- with concat ($own.volumes | default list) ($settings.extraVolumes | default list) }}
  volumes: {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}

{{- define "nodefacts.image" -}}
{{- $image := .Values.image }}
{{- $name := $image.repository }}
{{- with $image.registry }}
  {{- /* As in a container runtime, the first part is a registry if it is localhost or has a dot or a port. */}}
  {{- $path := regexReplaceAll "^(localhost|[^/]*[.:][^/]*)/" $name "" }}
  {{- $name = printf "%s/%s" (trimSuffix "/" .) $path }}
{{- end }}
{{- if not $image.digest }}
  {{- printf "%s:%s" $name ($image.tag | default .Chart.AppVersion) }}
{{- else if contains "@" (print $name $image.tag) }}
  {{- fail "image.repository or image.tag has a digest already; give it only in image.digest" }}
{{- else if $image.tag }}
  {{- printf "%s:%s@%s" $name $image.tag $image.digest }}
{{- else }}
  {{- printf "%s@%s" $name $image.digest }}
{{- end }}
{{- end }}

{{/* The templates below take `root`, `section`, `settings`, and `own` after parsing. */}}

{{/* An extra must not replace what the chart gives, since other objects rely on that. */}}
{{- define "nodefacts.checkExtras" -}}
{{- range $argument := .settings.extraArgs }}
  {{- $flag := regexReplaceAll "=.*" $argument "" }}
  {{- if has $flag (list "--listen" "--http" "--query" "--namespace" "--tls-secret") }}
    {{- fail (printf "%s.extraArgs has %s, which other objects of the chart must agree with; use the value for it in docs/chart.md" $.section $flag) }}
  {{- end }}
{{- end }}
{{- $lists := list
  (dict "extra" "extraEnvs" "own" "env" "field" "name")
  (dict "extra" "extraVolumes" "own" "volumes" "field" "name")
  (dict "extra" "extraVolumeMounts" "own" "volumeMounts" "field" "mountPath") }}
{{- range $list := $lists }}
  {{- range $extra := get $.settings $list.extra | default list }}
    {{- range $ours := get $.own $list.own | default list }}
      {{- if eq (get $extra $list.field) (get $ours $list.field) }}
        {{- fail (printf "%s.%s has the %s %s, which the chart uses; choose another" $.section $list.extra $list.field (get $ours $list.field)) }}
      {{- end }}
    {{- end }}
  {{- end }}
{{- end }}
{{- end }}

{{/* Gives JSON. A node needs to match only one term, so each of our terms is joined with each of the
user's. A term that was merely added would put both agents on its nodes. */}}
{{- define "nodefacts.affinity" -}}
{{- $affinity := .settings.affinity | default dict }}
{{- if .own.nodeTerms }}
  {{- $required := "requiredDuringSchedulingIgnoredDuringExecution" }}
  {{- $nodeAffinity := $affinity.nodeAffinity | default dict }}
  {{- $theirTerms := dig "nodeSelectorTerms" list (get $nodeAffinity $required | default dict) }}
  {{- range $theirTerms }}
    {{- if not (or .matchExpressions .matchFields) }}
      {{- fail (printf "%s.affinity has an empty term, which matches no node; remove it" $.section) }}
    {{- end }}
  {{- end }}
  {{- $terms := list }}
  {{- range $ours := .own.nodeTerms }}
    {{- range $theirs := $theirTerms | default (list dict) }}
      {{- $expressions := concat $ours ($theirs.matchExpressions | default list) }}
      {{- $terms = append $terms (set (deepCopy $theirs) "matchExpressions" $expressions) }}
    {{- end }}
  {{- end }}
  {{- $_ := set $nodeAffinity $required (dict "nodeSelectorTerms" $terms) }}
  {{- $_ := set $affinity "nodeAffinity" $nodeAffinity }}
{{- end }}
{{- toJson $affinity }}
{{- end }}

{{- define "nodefacts.probes" -}}
{{- $alive := dict "path" "/healthz" "port" "http" }}
{{- $ready := dict "path" .own.readiness.path "port" "http" }}
{{- $probes := dict
  "startupProbe" (dict "httpGet" $alive "periodSeconds" 2 "timeoutSeconds" 5 "failureThreshold" 150)
  "livenessProbe" (dict "httpGet" $alive "periodSeconds" 60 "timeoutSeconds" 20)
  "readinessProbe" (dict "httpGet" $ready "periodSeconds" .own.readiness.periodSeconds "timeoutSeconds" 10) }}
{{- range $name, $probe := $probes }}
  {{- range $field, $number := get $.settings $name | default dict }}
    {{- /* NFD's values give null for a field that keeps its default. */}}
    {{- if not (kindIs "invalid" $number) }}
      {{- $_ := set $probe $field $number }}
    {{- end }}
  {{- end }}
{{- end }}
{{- toYaml $probes }}
{{- end }}

{{- define "nodefacts.unprivileged" -}}
{{- $context := dict
  "runAsNonRoot" true
  "allowPrivilegeEscalation" false
  "readOnlyRootFilesystem" true
  "capabilities" (dict "drop" (list "ALL"))
  "seccompProfile" (dict "type" "RuntimeDefault") }}
{{- /* OpenShift gives a pod that mounts nothing of the host a user of the namespace's. */}}
{{- $anyUser := or (include "nodefacts.openshift" .root) (eq (toString .root.Values.fixedUser) "false") }}
{{- if or .own.onHost (not $anyUser) }}
  {{- $context = merge $context (dict "runAsUser" 65532 "runAsGroup" 65532) }}
{{- end }}
{{- /* A default of the container would hide the same field of the user's podSecurityContext. */}}
{{- $ofPod := .settings.podSecurityContext | default dict }}
{{- range $field, $_ := $ofPod }}
  {{- $context = omit $context $field }}
{{- end }}
{{- $context = mergeOverwrite $context (.settings.securityContext | default dict) }}
{{- if .own.asRoot }}
  {{- $theirs := .settings.securityContext | default dict }}
  {{- if or $theirs.runAsNonRoot $theirs.runAsUser }}
    {{- fail (printf "topologyUpdater.enable needs the agent to run as root, to ask the kubelet; remove runAsUser and runAsNonRoot from %s.securityContext" .section) }}
  {{- end }}
  {{- $context = mergeOverwrite $context (dict "runAsUser" 0 "runAsNonRoot" false) }}
{{- end }}
{{- $effective := mergeOverwrite (deepCopy $ofPod) $context }}
{{- if and $effective.runAsNonRoot (eq (toString $effective.runAsUser) "0") }}
  {{- fail (printf "%s has runAsUser 0, which the kubelet refuses unless %s.securityContext.runAsNonRoot is false" .section .section) }}
{{- end }}
{{- if .own.netRaw }}
  {{- $capabilities := $context.capabilities | default dict }}
  {{- if has "NET_RAW" ($capabilities.drop | default list) }}
    {{- fail (printf "%s.securityContext drops NET_RAW, which topology.lldp needs; drop ALL instead" .section) }}
  {{- end }}
  {{- $_ := set $capabilities "add" (append ($capabilities.add | default list) "NET_RAW" | uniq) }}
  {{- $_ := set $context "capabilities" $capabilities }}
{{- end }}
{{- toYaml $context }}
{{- end }}

{{/* NVML opens /dev/nvidia*, and the NVIDIA runtime that could grant those comes later. */}}
{{- define "nodefacts.privileged" -}}
{{- $theirs := .settings.gpuSecurityContext | default dict }}
{{- $needed := dict "privileged" true "runAsUser" 0 "runAsNonRoot" false "allowPrivilegeEscalation" true }}
{{- range $field, $value := $needed }}
  {{- if and (hasKey $theirs $field) (ne (toString (get $theirs $field)) (toString $value)) }}
    {{- fail (printf "%s.gpuSecurityContext.%s must be %v, or the GPU agent cannot open the GPUs; remove it" $.section $field $value) }}
  {{- end }}
{{- end }}
{{- $context := dict "privileged" true "runAsUser" 0 "readOnlyRootFilesystem" true }}
{{- /* The kubelet would refuse to start this container under the pod's runAsNonRoot. */}}
{{- if dig "podSecurityContext" "runAsNonRoot" false .settings }}
  {{- $_ := set $context "runAsNonRoot" false }}
{{- end }}
{{- mergeOverwrite $context $theirs | toYaml }}
{{- end }}

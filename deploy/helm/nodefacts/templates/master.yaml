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
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "nodefacts.metadata" (list . "nodefacts-master" "master") | nindent 2 }}
spec:
  replicas: {{ .Values.master.replicas }}
  selector:
    matchLabels: {{- include "nodefacts.selector" "master" | nindent 6 }}
  template:
    metadata:
      labels: {{- include "nodefacts.selector" "master" | nindent 8 }}
      {{- $annotations := deepCopy .Values.master.podAnnotations }}
      {{- /* The schema cannot look inside these. An edit of one starts a new master, which refuses
      what is wrong, so that the rollout fails while the old masters still run. */}}
      {{- $config := .Values.config | default dict }}
      {{- $selector := dig "nodeFeatureNamespaceSelector" nil ($config.restrictions | default dict) }}
      {{- $custom := dig "custom" nil ($config.sources | default dict) }}
      {{- $switches := dig "switchPattern" nil ($config.topology | default dict) }}
      {{- with compact (list .Values.configFiles (and .Values.configFiles $config.leaderElection) .Values.gpuConfig.files $files.map $files.ibnetdiscover $files.slurm $custom $selector $switches $config.expect) }}
      {{- $_ := set $annotations "nodefacts.nfd.node.kubernetes.io/files" (toJson . | sha256sum) }}
      {{- end }}
      {{- with $annotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      {{- include "nodefacts.pod" . | nindent 6 }}
      enableServiceLinks: false
      serviceAccountName: nodefacts-master
      priorityClassName: {{ .Values.master.priorityClassName | quote }}
      nodeSelector: {{- merge (dict "kubernetes.io/os" "linux") .Values.master.nodeSelector | toYaml | nindent 8 }}
      {{- $tolerations := .Values.master.tolerations }}
      {{- with .Values.config.startupTaint }}
      {{- /* The master is what lifts it. */}}
      {{- $tolerations = append $tolerations (dict "key" . "operator" "Exists") }}
      {{- end }}
      {{- /* A node comes back into service only once the master has seen its repair. */}}
      {{- $prefix := "status-taint.cluster-autoscaler.kubernetes.io" }}
      {{- $healthTaint := (.Values.config.health | default dict).taintKey | default (print $prefix "/hardware-fault") }}
      {{- range list $healthTaint (print $prefix "/quarantine") }}
      {{- $tolerations = append $tolerations (dict "key" . "operator" "Exists" "effect" "NoSchedule") }}
      {{- end }}
      tolerations: {{- toYaml $tolerations | nindent 8 }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "nodefacts.selector" "master" | nindent 14 }}
      containers:
        - name: master
          {{- include "nodefacts.image" . | nindent 10 }}
          args:
            - master
            - --listen=:8080
            - --http=:8081
            - --query=127.0.0.1:8082
            - --leader-elect
            - --namespace={{ .Release.Namespace }}
            - --tls-name=nodefacts-master.{{ .Release.Namespace }}.svc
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
            {{- if .Values.master.dryRun }}
            - --dry-run
            {{- end }}
            {{- include "nodefacts.logFlags" . | nindent 12 }}
          ports:
            - {name: grpc, containerPort: 8080}
            - {name: http, containerPort: 8081}
          {{- include "nodefacts.probes" (list "/readyz?exclude=partial" 5) | nindent 10 }}
          {{- include "nodefacts.restricted" . | nindent 10 }}
          resources: {{- toYaml .Values.master.resources | nindent 12 }}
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
---
apiVersion: v1
kind: Service
metadata: {{- include "nodefacts.metadata" (list . "nodefacts-master" "master") | nindent 2 }}
spec:
  selector: {{- include "nodefacts.selector" "master" | nindent 4 }}
  ports:
    - {name: grpc, port: 8080, targetPort: grpc, appProtocol: tls}
    - {name: http, port: 8081, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "nodefacts.metadata" (list . "nodefacts-master" "master") | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "nodefacts.selector" "master" | nindent 6 }}

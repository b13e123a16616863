# It has no right to any object. Its token only proves which node a report comes from.
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "nodefacts.metadata" (list . "nodefacts-agent" "agent") | nindent 2 }}
automountServiceAccountToken: false
{{- if include "nodefacts.openshift" . }}
---
# No lesser SCC allows a mount of the host's root.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- include "nodefacts.metadata" (list . "nodefacts-agent" "agent") | nindent 2 }}
rules:
  - apiGroups: [security.openshift.io]
    resources: [securitycontextconstraints]
    resourceNames: [privileged]
    verbs: [use]
---
{{ include "nodefacts.binding" (list . "Role" "nodefacts-agent" "agent") }}
{{- end }}
{{- /* A dry run writes no label of ours, so GFD's label counts too. It counts afterwards as well,
or leaving the dry run would replace every GPU agent twice. */}}
{{- $signs := list "feature.node.kubernetes.io/gpu-pci" "feature.node.kubernetes.io/gpu-tegra" "nvidia.com/gpu.product" }}
{{- /* Only a privileged agent can read the kernel log, where amdgpu reports its fatal errors. */}}
{{- $vendor := "feature.node.kubernetes.io/accelerator.vendor" }}
{{- range $component := list "agent" "gpu-agent" }}
{{- $gpu := eq $component "gpu-agent" }}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {{- include "nodefacts.metadata" (list $ (print "nodefacts-" $component) $component) | nindent 2 }}
spec:
  selector:
    matchLabels: {{- include "nodefacts.selector" $component | nindent 6 }}
  updateStrategy:
    # Labels stay while an agent is away, so many may restart at once.
    rollingUpdate: {maxUnavailable: 25%}
  template:
    metadata:
      labels: {{- include "nodefacts.selector" $component | nindent 8 }}
      {{- with $.Values.agent.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      {{- include "nodefacts.pod" $ | nindent 6 }}
      # This gives the master's address, so the agent needs no DNS. CoreDNS may be waiting for it.
      enableServiceLinks: true
      serviceAccountName: nodefacts-agent
      automountServiceAccountToken: false
      priorityClassName: {{ $.Values.agent.priorityClassName | quote }}
      {{- if $.Values.topology.lldp }}
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      {{- end }}
      tolerations:
        - operator: Exists
      nodeSelector: {{- merge (dict "kubernetes.io/os" "linux") $.Values.agent.nodeSelector | toYaml | nindent 8 }}
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              {{- if $gpu }}
              {{- range $signs }}
              - matchExpressions:
                  - {key: {{ . }}, operator: Exists}
                  {{- include "nodefacts.onlyMachines" $ | trim | nindent 18 }}
              {{- end }}
              - matchExpressions:
                  - {key: {{ $vendor }}, operator: In, values: [amd]}
                  {{- include "nodefacts.onlyMachines" $ | trim | nindent 18 }}
              {{- else }}
              - matchExpressions:
                  {{- range $signs }}
                  - {key: {{ . }}, operator: DoesNotExist}
                  {{- end }}
                  - {key: {{ $vendor }}, operator: NotIn, values: [amd]}
                  {{- include "nodefacts.onlyMachines" $ | trim | nindent 18 }}
              {{- end }}
      containers:
        - name: agent
          {{- include "nodefacts.image" $ | nindent 10 }}
          {{- if and $.Values.topology.lldp (not $gpu) }}
          # Only through a file's capability can a user who is not root keep CAP_NET_RAW.
          command: [/opt/nodefacts/bin/python-net-raw, -P, -m, nodefacts]
          {{- end }}
          args:
            - agent
            - --master=nodefacts-master.{{ $.Release.Namespace }}.svc:8080
            - --root=/host
            - --http=:{{ $.Values.agent.healthPort }}
            {{- if $.Values.topology.lldp }}
            - --lldp
            {{- range $.Values.topology.lldpInterfaces }}
            - {{ print "--lldp-interface=" . | quote }}
            {{- end }}
            {{- end }}
            {{- range $.Values.agent.driverRoots }}
            - --driver-root={{ . }}
            {{- end }}
            {{- with $.Values.agent.kubeletRoot }}
            - {{ print "--kubelet-root=" . | quote }}
            {{- end }}
            {{- include "nodefacts.logFlags" $ | nindent 12 }}
          env:
            - name: NODEFACTS_NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            {{- if $gpu }}
            # With these, `nodefacts selftest` in this pod looks where the agent does.
            - {name: NODEFACTS_ROOT, value: /host}
            {{- with $.Values.agent.driverRoots }}
            - {name: NODEFACTS_DRIVER_ROOT, value: {{ join " " . | quote }}}
            {{- end }}
            {{- end }}
          ports:
            - {name: http, containerPort: {{ $.Values.agent.healthPort }}}
          {{- include "nodefacts.probes" (list "/readyz" 30) | nindent 10 }}
          {{- if $gpu }}
          # NVML opens /dev/nvidia*, and the NVIDIA runtime that could grant those comes later.
          securityContext: {privileged: true, runAsUser: 0, readOnlyRootFilesystem: true}
          {{- else }}
          {{- include "nodefacts.unprivileged" (dict "netRaw" $.Values.topology.lldp) | nindent 10 }}
          {{- end }}
          resources: {{- toYaml ($gpu | ternary $.Values.agent.gpuResources $.Values.agent.resources) | nindent 12 }}
          volumeMounts:
            - name: host
              mountPath: /host
              readOnly: true
              {{- if $gpu }}
              # The driver container's root is mounted after this pod has started.
              mountPropagation: {{ $.Values.agent.gpuMountPropagation | default "HostToContainer" }}
              {{- end }}
            - {name: identity, mountPath: /var/run/nodefacts, readOnly: true}
      volumes:
        - {name: host, hostPath: {path: /, type: Directory}}
        - name: identity
          projected:
            sources:
              - serviceAccountToken: {path: token, audience: nodefacts, expirationSeconds: 600}
              # Naming the key makes the kubelet wait until the master has published it.
              - configMap: {name: nodefacts-ca, items: [{key: ca.crt, path: ca.crt}]}
{{- end }}

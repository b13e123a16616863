{{- if .Values.placer.enabled }}
{{- $port := .Values.placer.port | default 10250 }}
{{- range $kind := list "clusternetworktopologies" "jobnetworktopologies" }}
{{- $crd := $.Files.Get (printf "files/%s.yaml" $kind) | fromYaml }}
{{- /* Koordinator uses the same names. One that we made is kept, and so drops out on upgrade. */}}
{{- if and (dig "installCRDs" true $.Values.placer) (not (lookup $crd.apiVersion $crd.kind "" $crd.metadata.name)) }}
{{- $_ := set $crd.metadata "annotations" (dict "helm.sh/resource-policy" "keep") }}
{{ toYaml $crd }}
---
{{- end }}
{{- end }}
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "nodefacts.metadata" (list . "nodefacts-placer" "placer") | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{- include "nodefacts.clusterMetadata" (list . "nodefacts-placer" "placer") | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [list, watch]}
  - {apiGroups: [""], resources: [pods], verbs: [get, list, watch, patch, delete]}
  - {apiGroups: [""], resources: [pods/status], verbs: [patch]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
  - {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [persistentvolumes], verbs: [get]}
  - {apiGroups: [storage.k8s.io], resources: [storageclasses], verbs: [get, list, watch]}
  - {apiGroups: [batch], resources: [jobs], verbs: [get, list, watch, patch]}
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, resourceslices, resourceclaims]
    verbs: [list, watch]
  - apiGroups: [scheduling.koordinator.sh]
    resources: [clusternetworktopologies, jobnetworktopologies]
    verbs: [list, watch]
  - {apiGroups: [scheduling.koordinator.sh], resources: [jobnetworktopologies/status], verbs: [patch]}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [nodefacts-placer]
    verbs: [get, update]
---
{{ include "nodefacts.binding" (list . "ClusterRole" "nodefacts-placer" "placer") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- include "nodefacts.metadata" (list . "nodefacts-placer" "placer") | nindent 2 }}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [nodefacts-placer]
    verbs: [get, list, watch, update]
  - {apiGroups: [""], resources: [secrets], resourceNames: [nodefacts-placer-tls], verbs: [get, update]}
---
{{ include "nodefacts.binding" (list . "Role" "nodefacts-placer" "placer") }}
---
apiVersion: v1
kind: Secret
metadata: {{- include "nodefacts.metadata" (list . "nodefacts-placer-tls" "placer") | nindent 2 }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {{- include "nodefacts.clusterMetadata" (list . "nodefacts-placer" "placer") | nindent 2 }}
webhooks:
  - name: gate.nodefacts.nfd.node.kubernetes.io
    # The placer fills in caBundle.
    clientConfig:
      service: {name: nodefacts-placer, namespace: {{ .Release.Namespace }}, path: /gate}
    admissionReviewVersions: [v1]
    sideEffects: None
    # An outage stops only the pods that ask, which would otherwise be scattered.
    failurePolicy: Fail
    objectSelector:
      matchExpressions: [{key: network-topology-job-name, operator: Exists}]
    rules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "nodefacts.metadata" (list . "nodefacts-placer" "placer") | nindent 2 }}
spec:
  replicas: {{ .Values.placer.replicas }}
  selector:
    matchLabels: {{- include "nodefacts.selector" "placer" | nindent 6 }}
  template:
    metadata:
      labels: {{- include "nodefacts.selector" "placer" | nindent 8 }}
    spec:
      {{- include "nodefacts.pod" . | nindent 6 }}
      enableServiceLinks: false
      serviceAccountName: nodefacts-placer
      priorityClassName: {{ .Values.master.priorityClassName | quote }}
      nodeSelector: {{- merge (dict "kubernetes.io/os" "linux") .Values.master.nodeSelector | toYaml | nindent 8 }}
      tolerations: {{- toYaml .Values.master.tolerations | nindent 8 }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "nodefacts.selector" "placer" | nindent 14 }}
      containers:
        - name: placer
          {{- include "nodefacts.image" . | nindent 10 }}
          args:
            - placer
            - --listen=:{{ $port }}
            - --http=:8081
            - --leader-elect
            - --namespace={{ .Release.Namespace }}
            - --bind-timeout={{ .Values.placer.bindTimeout }}
            - --{{ if not .Values.placer.nominate }}no-{{ end }}nominate
            {{- range .Values.placer.schedulerNames }}
            - --scheduler-name={{ . }}
            {{- end }}
            {{- include "nodefacts.logFlags" . | nindent 12 }}
          ports:
            - {name: webhook, containerPort: {{ $port }}}
            - {name: http, containerPort: 8081}
          {{- include "nodefacts.probes" (list "/readyz?exclude=partial" 5) | nindent 10 }}
          {{- include "nodefacts.restricted" . | nindent 10 }}
          resources: {{- toYaml .Values.placer.resources | nindent 12 }}
---
apiVersion: v1
kind: Service
metadata: {{- include "nodefacts.metadata" (list . "nodefacts-placer" "placer") | nindent 2 }}
spec:
  selector: {{- include "nodefacts.selector" "placer" | nindent 4 }}
  ports:
    - {name: webhook, port: 443, targetPort: webhook}
    - {name: http, port: 8081, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "nodefacts.metadata" (list . "nodefacts-placer" "placer") | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "nodefacts.selector" "placer" | nindent 6 }}
{{- end }}

{{- define "nodefacts.placerPod" }}
{{- $settings := include "nodefacts.settings" (dict "root" . "section" "placer") | fromJson }}
{{- $ports := $settings.ports }}
args:
  - placer
  - --listen=:{{ $ports.port }}
  - --http=:{{ $ports.healthPort }}
  - --leader-elect
  - --namespace={{ include "nodefacts.namespace" . }}
  - --bind-timeout={{ $settings.bindTimeout }}
  - --{{ if not $settings.nominate }}no-{{ end }}nominate
  {{- range $settings.schedulerNames }}
  - --scheduler-name={{ . }}
  {{- end }}
  {{- with dig "tls" "existingSecret" "" $settings }}
  - --tls-secret={{ . }}
  - --tls-supplied
  {{- end }}
  {{- if dig "tls" "injectorAnnotations" dict $settings }}
  - --no-publish-ca
  {{- end }}
  {{- include "nodefacts.logFlags" . | nindent 2 }}
ports:
  - {name: webhook, containerPort: {{ $ports.port }}}
  - {name: http, containerPort: {{ $ports.healthPort }}}
readiness: {path: "/readyz?exclude=partial", periodSeconds: 5}
{{- end }}

{{- if and (include "nodefacts.enabled" .) .Values.placer.enabled }}
{{- $tls := .Values.placer.tls | default dict }}
{{- if and $tls.injectorAnnotations (not $tls.existingSecret) }}
{{- fail "placer.tls.injectorAnnotations needs placer.tls.existingSecret, since no injector knows the placer's own CA" }}
{{- end }}
{{- range $kind := list "clusternetworktopologies" "jobnetworktopologies" }}
{{- $crd := $.Files.Get (printf "files/%s.yaml" $kind) | fromYaml }}
{{- /* Koordinator uses the same names. One that we made is kept, and so drops out on upgrade. */}}
{{- if and (dig "installCRDs" true $.Values.placer) (not (lookup $crd.apiVersion $crd.kind "" $crd.metadata.name)) }}
{{ include "nodefacts.keptCRD" (dict "root" $ "crd" $crd) }}
---
{{- end }}
{{- end }}
{{ include "nodefacts.serviceAccount" (dict "root" . "section" "placer") }}
{{- if include "nodefacts.createsRoles" (dict "root" . "section" "placer") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{- include "nodefacts.clusterMetadata" (dict "root" . "name" "nodefacts-placer" "component" "placer") | nindent 2 }}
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
  {{- if not $tls.injectorAnnotations }}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [nodefacts-placer]
    verbs: [get, update]
  {{- end }}
---
{{ include "nodefacts.binding" (dict "root" . "kind" "ClusterRole" "component" "placer") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- include "nodefacts.metadata" (dict "root" . "name" "nodefacts-placer" "component" "placer") | nindent 2 }}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [nodefacts-placer]
    verbs: [get, list, watch, update]
  {{- include "nodefacts.secretRule" (dict "supplied" $tls.existingSecret "own" "nodefacts-placer-tls") | nindent 2 }}
---
{{ include "nodefacts.binding" (dict "root" . "kind" "Role" "component" "placer") }}
{{- end }}
{{- if not $tls.existingSecret }}
---
apiVersion: v1
kind: Secret
metadata: {{- include "nodefacts.metadata" (dict "root" . "name" "nodefacts-placer-tls" "component" "placer") | nindent 2 }}
{{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {{- include "nodefacts.clusterMetadata" (dict "root" . "name" "nodefacts-placer" "component" "placer" "annotations" $tls.injectorAnnotations) | nindent 2 }}
webhooks:
  - name: gate.nodefacts.nfd.node.kubernetes.io
    # The placer fills in caBundle, unless an injector does.
    clientConfig:
      service: {name: nodefacts-placer, namespace: {{ include "nodefacts.namespace" . | quote }}, path: /gate}
    admissionReviewVersions: [v1]
    sideEffects: None
    # An outage stops only the pods that ask, which would otherwise be scattered.
    failurePolicy: Fail
    objectSelector:
      matchExpressions: [{key: network-topology-job-name, operator: Exists}]
    rules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
---
{{ include "nodefacts.deployment" (dict "root" . "section" "placer" "own" (include "nodefacts.placerPod" .)) }}
---
apiVersion: v1
kind: Service
metadata: {{- include "nodefacts.metadata" (dict "root" . "name" "nodefacts-placer" "component" "placer") | nindent 2 }}
spec:
  selector: {{- include "nodefacts.selector" "placer" | nindent 4 }}
  ports:
    - {name: webhook, port: 443, targetPort: webhook}
    - {name: http, port: 8081, targetPort: http}
{{- end }}

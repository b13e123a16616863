{{- /* Helm never applies the folder crds on an upgrade, so this one is a template. It is kept on an
uninstall, since its objects would go with it. One that was applied by other means is left alone. */}}
{{- $crd := .Files.Get "files/hardwarefaults.yaml" | fromYaml }}
{{- $found := lookup $crd.apiVersion $crd.kind "" $crd.metadata.name }}
{{- $owner := dig "metadata" "annotations" dict $found }}
{{- $isOurs := and (eq (get $owner "meta.helm.sh/release-name") .Release.Name) (eq (get $owner "meta.helm.sh/release-namespace") .Release.Namespace) }}
{{- if and (include "nodefacts.enabled" .) (or (not $found) $isOurs) }}
{{ include "nodefacts.keptCRD" (dict "root" . "crd" $crd) }}
{{- end }}

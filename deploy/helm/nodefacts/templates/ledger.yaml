{{- /* Helm never applies the folder crds on an upgrade, so this one is a template. It is kept on an
uninstall, since its objects would go with it. One that was applied by other means is left alone. */}}
{{- $crd := .Files.Get "files/hardwarefaults.yaml" | fromYaml }}
{{- $found := lookup $crd.apiVersion $crd.kind "" $crd.metadata.name }}
{{- $release := list "meta.helm.sh/release-name" "meta.helm.sh/release-namespace" }}
{{- $owner := dig "metadata" "annotations" dict $found }}
{{- $isOurs := and (eq (get $owner (first $release)) .Release.Name) (eq (get $owner (last $release)) .Release.Namespace) }}
{{- if or (not $found) $isOurs }}
{{- $_ := set $crd.metadata "annotations" (dict "helm.sh/resource-policy" "keep") }}
{{ toYaml $crd }}
{{- end }}

{{- /* Here and not in crds/, which Helm never upgrades. */ -}}
{{- if .Values.crds.install }}
{{ .Files.Get "files/crd.yaml" }}
{{- end }}

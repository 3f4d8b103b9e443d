{{/* Leaves room for the longest suffix, and for the hash that a StatefulSet adds in a label. */}}
{{- define "kubetune.name" -}}
{{- ternary .Release.Name (printf "%s-kubetune" .Release.Name) (contains "kubetune" .Release.Name) | replace "." "-" | trunc 42 | trimSuffix "-" -}}
{{- end }}

{{/* These three take a list: the root context and the component. */}}
{{- define "kubetune.selector" -}}
app.kubernetes.io/name: kubetune
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "kubetune.labels" -}}
{{ include "kubetune.selector" . }}
app.kubernetes.io/version: {{ (first .).Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ (first .).Release.Service }}
{{- end }}

{{- define "kubetune.metadata" -}}
name: {{ include "kubetune.name" (first .) }}-{{ last . }}
namespace: {{ (first .).Release.Namespace | quote }}
labels: {{- include "kubetune.labels" . | nindent 2 }}
{{- end }}

{{/* The fields that all the chart's pods share. Takes the root context and the component's `pod` values. */}}
{{- define "kubetune.pod" -}}
{{- $values := (first .).Values -}}
{{- $shared := dict "securityContext" $values.podSecurityContext "imagePullSecrets" $values.imagePullSecrets "enableServiceLinks" false -}}
{{- mergeOverwrite (deepCopy $shared) (last .) | toYaml -}}
{{- end }}

{{/* Takes the root context and the container's resources. */}}
{{- define "kubetune.container" -}}
{{- $root := first . -}}
image: {{ printf "%s:%s" $root.Values.image.repository ($root.Values.image.tag | default $root.Chart.AppVersion) | quote }}
imagePullPolicy: {{ $root.Values.image.pullPolicy }}
securityContext: {{- toYaml $root.Values.securityContext | nindent 2 }}
resources: {{- toYaml (last .) | nindent 2 }}
{{- end }}

{{- define "kubetune.passwords" -}}
{{- if and .Values.redis.url (not .Values.passwords.existingSecret) -}}
{{- fail "redis.url needs passwords.existingSecret: a Secret with the server's password under redis-password" -}}
{{- end -}}
{{- .Values.passwords.existingSecret | default (printf "%s-passwords" (include "kubetune.name" .)) -}}
{{- end }}

{{/* The certificate travels in the URL, so that no namespace needs a copy to mount. */}}
{{- define "kubetune.redisUrl" -}}
{{- if and .Values.redis.ca (not (hasPrefix "rediss://" .Values.redis.url)) -}}
{{- fail "redis.ca needs a redis.url that begins with rediss://" -}}
{{- end -}}
{{- .Values.redis.url | default (printf "redis://%s-redis.%s.svc:6379" (include "kubetune.name" .) .Release.Namespace) -}}
{{- with .Values.redis.ca }}?ssl_ca_data={{ urlquery . }}{{ end -}}
{{- end }}

{{- define "kubetune.operatorSettings" -}}
namespace: {{ .Release.Namespace | quote }}
passwordsSecret: {{ include "kubetune.passwords" . | quote }}
createPasswords: {{ not .Values.passwords.existingSecret }}
namespaces: {{ toJson .Values.namespaces }}
redisUrl: {{ include "kubetune.redisUrl" . | quote }}
manageUsers: {{ .Values.redis.manageUsers }}
namespaceCapMb: {{ int .Values.redis.namespaceCapMB }}
dashboard: {{ .Values.dashboard.enabled }}
resyncSeconds: {{ .Values.operator.resyncSeconds }}
podTemplates:
  - spec:
      {{- include "kubetune.pod" (list . dict) | nindent 6 }}
      containers:
        - name: worker
          {{- include "kubetune.container" (list . .Values.workers.resources) | nindent 10 }}
  - {{ toJson .Values.workers.template }}
{{- end }}

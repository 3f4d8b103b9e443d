{{- $name := include "kubetune.name" . -}}
{{- $labels := include "kubetune.labels" (list . "operator") -}}
{{- /* Two releases in different namespaces must not share a cluster-wide name. */ -}}
{{- $role := printf "%s-%s" $name .Release.Namespace -}}
{{- $subjects := list (dict "kind" "ServiceAccount" "name" (printf "%s-operator" $name) "namespace" .Release.Namespace) -}}
{{- range $namespace := .Values.namespaces | default (list "") }}
{{- $kind := ternary "ClusterRole" "Role" (empty $namespace) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  name: {{ $role }}-operator
  {{- with $namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {{- $labels | nindent 4 }}
rules:
  - apiGroups: [kubetune.dev]
    resources: [tuningexperiments]
    verbs: [list, watch]
  - apiGroups: [kubetune.dev]
    resources: [tuningexperiments/status]
    verbs: [patch]
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [list, watch, create, patch]
  - apiGroups: [""]
    resources: [services]
    verbs: [create, patch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
  - apiGroups: [""]
    resources: [events]
    verbs: [list, create]
  # Server-side apply names what it creates, so even `create` can be held to these two.
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [kubetune-store, kubetune-dashboard]
    verbs: [get{{ if $.Values.redis.manageUsers }}, create, patch{{ end }}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: {{ $role }}-operator
  {{- with $namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {{- $labels | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $role }}-operator}
subjects: {{ toJson $subjects }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- include "kubetune.metadata" (list . "passwords") | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [{{ include "kubetune.passwords" . | quote }}]
    verbs: [get{{ if not .Values.passwords.existingSecret }}, create, patch{{ end }}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{- include "kubetune.metadata" (list . "passwords") | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}-passwords}
subjects: {{ toJson $subjects }}
{{- if .Values.rbac.aggregate }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $role }}-view
  labels:
    {{- $labels | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [kubetune.dev]
    resources: [tuningexperiments, tuningexperiments/status, tuningexperiments/scale]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $role }}-edit
  labels:
    {{- $labels | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - apiGroups: [kubetune.dev]
    resources: [tuningexperiments, tuningexperiments/scale]
    verbs: [create, update, patch, delete, deletecollection]
{{- end }}

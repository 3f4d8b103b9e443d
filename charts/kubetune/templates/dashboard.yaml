{{- if .Values.dashboard.enabled }}
{{- $component := list . "dashboard" -}}
{{- $health := printf "%s/_stcore/health" .Values.dashboard.basePath -}}
apiVersion: v1
kind: Service
metadata: {{- include "kubetune.metadata" $component | nindent 2 }}
spec:
  selector: {{- include "kubetune.selector" $component | nindent 4 }}
  ports:
    - {name: http, port: 8501}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "kubetune.metadata" $component | nindent 2 }}
spec:
  # A viewer's sign-in and downloads live in one process.
  replicas: 1
  selector:
    matchLabels: {{- include "kubetune.selector" $component | nindent 6 }}
  template:
    metadata:
      labels: {{- include "kubetune.labels" $component | nindent 8 }}
    spec:
      {{- include "kubetune.pod" (list . .Values.dashboard.pod) | nindent 6 }}
      automountServiceAccountToken: false
      containers:
        - name: dashboard
          {{- include "kubetune.container" (list . .Values.dashboard.resources) | nindent 10 }}
          command: [kubetune, dashboard, --sign-in, --host, "0.0.0.0", --port, "8501"]
          {{- with .Values.dashboard.basePath }}
          args: [--base-path, {{ quote . }}]
          {{- end }}
          env:
            - {name: HOME, value: /tmp}
            # It has no credentials of its own: it reads Redis as whoever signs in.
            - name: KUBETUNE_STORE
              value: {{ regexReplaceAll "//[^/@]*@" (include "kubetune.redisUrl" .) "//" | quote }}
          ports:
            - {name: http, containerPort: 8501}
          startupProbe:
            httpGet: {path: {{ $health }}, port: http}
            periodSeconds: 1
            failureThreshold: 120
          livenessProbe:
            httpGet: {path: {{ $health }}, port: http}
            timeoutSeconds: 10
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: tmp, emptyDir: {}}
{{- with .Values.dashboard.ingress }}
{{- if .host }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- include "kubetune.metadata" $component | nindent 2 }}
  annotations: {{ toJson .annotations }}
spec:
  {{- with .className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  tls:
    - hosts: [{{ quote .host }}]
      secretName: {{ required "dashboard.ingress.host needs dashboard.ingress.tlsSecret" .tlsSecret | quote }}
  rules:
    - host: {{ quote .host }}
      http:
        paths:
          - path: {{ $.Values.dashboard.basePath | default "/" }}
            pathType: Prefix
            backend:
              service:
                name: {{ include "kubetune.name" $ }}-dashboard
                port: {name: http}
{{- end }}
{{- end }}
{{- end }}

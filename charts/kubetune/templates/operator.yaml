{{- $component := list . "operator" -}}
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "kubetune.metadata" $component | nindent 2 }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "kubetune.metadata" $component | nindent 2 }}
spec:
  # Never two at once, so there is no election. Searches go on while the operator is away.
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {{- include "kubetune.selector" $component | nindent 6 }}
  template:
    metadata:
      labels: {{- include "kubetune.labels" $component | nindent 8 }}
    spec:
      {{- include "kubetune.pod" (list . .Values.operator.pod) | nindent 6 }}
      serviceAccountName: {{ include "kubetune.name" . }}-operator
      terminationGracePeriodSeconds: 5
      containers:
        - name: operator
          {{- include "kubetune.container" (list . .Values.operator.resources) | nindent 10 }}
          command: [python, -m, kubetune_operator]
          env:
            - name: KUBETUNE_OPERATOR_SETTINGS
              # The kubelet would take $(NAME) in a worker's template for one of this pod's variables.
              value: {{ include "kubetune.operatorSettings" . | fromYaml | toJson | replace "$" "$$" | quote }}
          ports:
            - {name: metrics, containerPort: 8080}
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 1
            failureThreshold: 120
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 3
            timeoutSeconds: 3
          terminationMessagePolicy: FallbackToLogsOnError
{{- if .Values.podMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  {{- include "kubetune.metadata" $component | nindent 2 }}
  {{- with .Values.podMonitor.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  selector:
    matchLabels: {{- include "kubetune.selector" $component | nindent 6 }}
  podMetricsEndpoints:
    - port: metrics
      interval: {{ .Values.podMonitor.interval }}
{{- end }}

{{- if not .Values.redis.url }}
{{- $component := list . "redis" -}}
apiVersion: v1
kind: Service
metadata: {{- include "kubetune.metadata" $component | nindent 2 }}
spec:
  selector: {{- include "kubetune.selector" $component | nindent 4 }}
  ports:
    - {name: redis, port: 6379}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {{- include "kubetune.metadata" $component | nindent 2 }}
spec:
  replicas: 1
  serviceName: {{ include "kubetune.name" . }}-redis
  selector:
    matchLabels: {{- include "kubetune.selector" $component | nindent 6 }}
  template:
    metadata:
      # Without the version, so that a new chart does not restart Redis for nothing.
      labels: {{- include "kubetune.selector" $component | nindent 8 }}
    spec:
      {{- include "kubetune.pod" (list . .Values.redis.pod) | nindent 6 }}
      automountServiceAccountToken: false
      containers:
        - name: redis
          image: {{ .Values.redis.image | quote }}
          securityContext: {{- toYaml .Values.securityContext | nindent 12 }}
          resources: {{- toYaml .Values.redis.resources | nindent 12 }}
          command:
            - sh
            - -ec
            # Only the password's hash goes on the command line.
            - |
              hash=$(printf %s "$(cat /passwords/redis-password)" | sha256sum | cut -c 1-64)
              exec redis-server --dir /data --appendonly yes --save '' \
                --maxmemory {{ .Values.redis.maxMemory }} --maxmemory-policy noeviction \
                --user default on "#$hash" '~*' '&*' +@all
          ports:
            - {name: redis, containerPort: 6379}
          readinessProbe:
            exec:
              command: [sh, -c, 'REDISCLI_AUTH=$(cat /passwords/redis-password) redis-cli ping | grep -q PONG']
            periodSeconds: 5
            timeoutSeconds: 5
          startupProbe:
            tcpSocket: {port: redis}
            periodSeconds: 1
            failureThreshold: 120
          livenessProbe:
            tcpSocket: {port: redis}
            timeoutSeconds: 5
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: passwords, mountPath: /passwords, readOnly: true}
      volumes:
        - name: passwords
          secret:
            secretName: {{ include "kubetune.passwords" . | quote }}
            items: [{key: redis-password, path: redis-password}]
  volumeClaimTemplates:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: {{ .Values.redis.storage.size | quote }}}
        {{- with .Values.redis.storage.className }}
        storageClassName: {{ quote . }}
        {{- end }}
{{- end }}

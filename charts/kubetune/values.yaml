# One image runs the operator, the workers and the dashboard. Build it from the Dockerfile and push it.
image:
  repository: kubetune
  # Default: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
# Workers use them too, so they must also exist in the experiments' namespaces.
imagePullSecrets: []

# The namespaces whose experiments are run, with rights only there. Empty: all of them.
namespaces: []

crds:
  # The definition is upgraded with the chart, and stays when the chart is uninstalled.
  install: true

rbac:
  # Lets the built-in roles view, edit and admin see and change experiments.
  aggregate: true

passwords:
  # A Secret with the keys redis-password and, for the dashboard's administrator, dashboard-password.
  # Empty: the operator makes one at its first start.
  existingSecret: ""

# For every pod, workers included. On OpenShift, set runAsUser, runAsGroup and fsGroup to null.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}

# Defaults for worker pods. An experiment's own resources and template go on top.
workers:
  resources:
    requests: {cpu: 1, memory: 1Gi}
    limits: {cpu: 2, memory: 4Gi}
  # A pod template. The worker's container is named `worker`.
  template: {}

operator:
  # How often everything is listed, in case a watch has missed something.
  resyncSeconds: 30
  resources:
    requests: {cpu: 50m, memory: 160Mi}
    limits: {cpu: 1, memory: 512Mi}
  # Further fields of the pod's spec, such as nodeSelector, tolerations or priorityClassName.
  pod: {}

podMonitor:
  # Needs the Prometheus operator.
  enabled: false
  interval: 30s
  labels: {}

redis:
  # An existing Redis 7+ or Valkey, as redis://[USER@]HOST:PORT or rediss://..., with its password in
  # passwords.existingSecret. Empty: the chart runs one.
  url: ""
  # The PEM certificate of the authority behind a rediss:// server, if it is not a public one.
  ca: ""
  # False for a server that forbids ACL commands. Supply the Secret kubetune-store in each namespace then.
  manageUsers: true
  # Past this, a namespace's experiments pause, and no other's do. A gigabyte holds over a million evaluations.
  # 0 for no cap.
  namespaceCapMB: 1024

  # The rest is for the chart's own server.
  image: redis:7
  # Past this Redis refuses writes and workers wait. Keep it at about half the memory limit,
  # because rewriting the append-only file can double the need.
  maxMemory: 2gb
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {cpu: 2, memory: 4Gi}
  storage:
    size: 8Gi
    # Default: the cluster's.
    className: ""
  pod: {}

dashboard:
  enabled: true
  # The path that it is served under, such as /kubetune.
  basePath: ""
  resources:
    requests: {cpu: 50m, memory: 256Mi}
    limits: {cpu: 2, memory: 1Gi}
  pod: {}
  ingress:
    # Empty: no Ingress.
    host: ""
    className: ""
    # Required with a host, since passwords are typed into the page.
    tlsSecret: ""
    annotations: {}

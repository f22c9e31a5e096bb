image:
  # There is no public image: build the Dockerfile, and push it.
  repository: sluice
  tag: latest
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Contracts and the files that they name, by file name. A change takes effect without a restart.
contracts: {}
# The name of a ConfigMap of your own, in their place.
existingConfigMap: ""

# With neither, the tables and their catalog are on the volume.
catalog: ""
warehouse: ""
# More flags of `sluice run`, such as --commit-every=1s.
args: []
env: []

# Secrets whose keys become variables: those of secret_env, SLUICE_CATALOG_OPTION, SLUICE_CONSOLE_TOKEN, AWS_*.
secretEnv: []
# Secrets whose keys become files in /etc/sluice/secrets/NAME, as for --kafka-config.
secretFiles: []

# Replicas are standbys of each other, and share the requests over HTTP.
replicas: 1

# The port of each contract's listen.address, by a name of your choice.
ports: {}

console:
  # It needs SLUICE_CONSOLE_TOKEN in one of secretEnv.
  enabled: false
  readOnly: false
  # The names under which browsers reach it, other than localhost.
  hosts: []

persistence:
  enabled: true
  existingClaim: ""
  storageClass: ""
  accessMode: ReadWriteOnce
  size: 20Gi

# A PodMonitor and the alert rules, for the Prometheus Operator.
prometheus:
  enabled: false
  labels: {}

serviceAccount:
  annotations: {}

resources:
  requests: {cpu: 500m, memory: 512Mi}
  limits: {memory: 1Gi}
nodeSelector: {}
tolerations: []

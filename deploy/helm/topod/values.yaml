image:
  # Where you pushed the image of the repository's Dockerfile.
  repository: topod
  # Empty: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# More than one needs etcd.
replicas: 1

# Without endpoints, one replica keeps SQLite on the volume below.
etcd:
  # Such as ["etcd-0.etcd:2379", "etcd-1.etcd:2379", "etcd-2.etcd:2379"].
  endpoints: []
  prefix: topod
  # A Secret with ca.crt, and with tls.crt and tls.key unless clientCertificate is false.
  tlsSecret: ""
  clientCertificate: true

volume:
  # An upgrade may raise it, if the storage class allows expansion, but never lower it.
  size: 5Gi
  # Only for a new release. Empty: the cluster's default.
  # SQLite needs flock and fsync to work on it.
  storageClass: ""

tls:
  # A Secret with tls.crt and tls.key, as cert-manager makes.
  secret: ""
  # Also check client certificates, against the same Secret's ca.crt.
  clientCertificates: false

access:
  # A Secret whose key `access` is the access file.
  secret: ""

# Serve without both of those Secrets. Anyone who can reach the Service can then read every token
# that is sent, or change every job.
insecure: false

# "[::]" on a cluster with IPv6.
listenHost: 0.0.0.0
# How long a stopping replica serves on, while the Service learns that it is no longer ready.
drainDelay: 5s
# text or json.
logFormat: json
# Further flags of topod, such as ["--grace-period", "2m"].
extraArgs: []

service:
  type: ClusterIP
  port: 7433
  httpPort: 7480
  annotations: {}

# How many replicas a drain may take at once. With one replica, 0 holds drains back until you act.
maxUnavailable: 1

resources:
  requests:
    cpu: 500m
    memory: 512Mi
podAnnotations: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
# Empty: replicas prefer different nodes.
affinity: {}

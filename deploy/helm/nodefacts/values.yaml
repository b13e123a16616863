# docs/chart.md explains these values.

# An umbrella chart passes this down. If it is false, the templates make no object.
enabled: true
# The objects go into this namespace, which must exist, in place of the release's.
namespaceOverride: ""
# These labels go on every object and pod.
commonLabels: {}
# If this is false, the chart makes no role and no binding.
rbac:
  create: true

image:
  # If this is set, it takes the place of the registry that `repository` names.
  registry: ""
  # No image is published. `nodefacts chart` prints how to build one and push it.
  repository: localhost/nodefacts
  tag: ""  # The chart's appVersion, if empty.
  # A digest, as sha256:..., decides the image whatever the tag says.
  digest: ""
  pullPolicy: IfNotPresent
  # If empty, global.imagePullSecrets.
  pullSecrets: []

# The keys of docs/configuration.md: NFD's worker and master keys, and ours.
config: {}
# Whole files, read in the order of their names and before `config`. For example:
#   --set-file configFiles.worker=nfd-worker.conf
configFiles: {}

gpuConfig:
  # The device plugin's ConfigMap, and its namespace if that is not this one.
  configMap: ""
  namespace: ""
  # Or its files by name, as text.
  files: {}

# Grants the agents their SCC, and leaves other pods' users to OpenShift. `auto` goes by whether the
# cluster serves security.openshift.io. Set true where the chart is rendered without a cluster.
openshift: auto
# If false, the pods other than agents name no user, wherever they run.
fixedUser: true

# GKE admits pods of the system priority classes only under a quota.
resourceQuota:
  enabled: true

# Gives the Leases the API server's priority level for leader election.
flowSchema:
  enabled: true

log:
  format: text
  level: info

tls:
  # A Secret with tls.crt, tls.key and ca.crt, for nodefacts-master.<namespace>.svc.
  # If empty, the master makes and rotates its own.
  existingSecret: ""
  lifetime: 2160h

master:
  replicas: 2
  # Plan and log, but write no Node. Safe beside NFD.
  dryRun: false
  priorityClassName: system-cluster-critical
  # For 1,000 nodes. Add 140Mi and 10m for each further 1,000; see docs/performance.md.
  resources:
    requests: {cpu: 100m, memory: 256Mi}
  nodeSelector: {}
  tolerations:
    - {key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule}
  affinity: {}
  # The pod listens on these: for probes and metrics, for agents, and on loopback for queries.
  port: 8081
  grpcPort: 8080
  queryPort: 8082
  labels: {}
  podAnnotations: {}
  extraArgs: []
  extraEnvs: []
  extraVolumes: []
  extraVolumeMounts: []
  podSecurityContext: {}
  securityContext: {}
  hostNetwork: false
  dnsPolicy: ""
  dnsConfig: {}
  serviceAccount: {annotations: {}}
  rbac: {create: true}
  networkPolicy: {egress: []}
  startupProbe: {}
  livenessProbe: {}
  readinessProbe: {}
  revisionHistoryLimit: null
  deploymentAnnotations: {}
  # One replica may be away, unless minAvailable or maxUnavailable is given here.
  podDisruptionBudget: {enable: true, unhealthyPodEvictionPolicy: AlwaysAllow}

agent:
  priorityClassName: system-node-critical
  resources:
    requests: {cpu: 2m, memory: 56Mi}
  # On GPU nodes, where the NVML probe runs beside the agent.
  gpuResources:
    requests: {cpu: 5m, memory: 96Mi}
  nodeSelector: {}
  tolerations:
    - operator: Exists
  # A node must match this as well as the chart's own terms, which choose between the two agents.
  affinity: {}
  # Folders of the host to look for the NVIDIA driver in, before the usual ones.
  driverRoots: []
  # The kubelet's folder, if it is not /var/lib/kubelet or that of k0s or MicroK8s.
  kubeletRoot: ""
  # A file of the host that gives nvidia.com/gpu.machine, for a board that has no DMI.
  machineTypeFile: ""
  # HostToContainer needs / to be a shared mount. None does for a driver that is on the host.
  gpuMountPropagation: HostToContainer
  healthPort: 8479
  labels: {}
  podAnnotations: {}
  extraArgs: []
  extraEnvs: []
  extraVolumes: []
  extraVolumeMounts: []
  podSecurityContext: {}
  # The GPU agent must stay privileged, so it takes gpuSecurityContext and not securityContext.
  securityContext: {}
  gpuSecurityContext: {}
  hostNetwork: false
  dnsPolicy: ""
  dnsConfig: {}
  serviceAccount: {annotations: {}}
  rbac: {create: true}
  networkPolicy: {egress: []}
  startupProbe: {}
  livenessProbe: {}
  readinessProbe: {}
  revisionHistoryLimit: null
  daemonsetAnnotations: {}
  # If this is empty, a quarter of the agents restart at once.
  updateStrategy: {}

topology:
  # Listen for switches. The agents then use the host's network, and have CAP_NET_RAW.
  lldp: false
  # Names or globs of interfaces to listen on, in place of all physical ones.
  lldpInterfaces: []
  # The text of each file, for example: --set-file topology.files.slurm=topology.conf
  files:
    map: ""
    ibnetdiscover: ""
    slurm: ""
  # For a dump that is too large for Helm: a ConfigMap of yours with the key `ibnetdiscover`.
  # The dump may be gzipped.
  ibnetdiscoverConfigMap: ""

# Writes a NodeResourceTopology object for each node. Every agent then runs as root. See docs/numa.md.
topologyUpdater:
  enable: false
  # The CRD is installed only if it is missing. Set false where Helm cannot see the cluster, and
  # something else installs the CRD.
  createCRDs: true
  updateInterval: 60s
  podSetFingerprint: true
  # The kubelet's configuration file on the host. If this is empty, the agent finds the file.
  kubeletConfigPath: ""
  config:
    # The resources to leave out, by the name of a node or by "*".
    excludeList: {}

# Places gangs of pods together. Leave it off where Koordinator or ACK does that already.
placer:
  enabled: false
  # Only those that are missing are installed. Argo CD and `helm template` cannot see which are, so
  # set false there if Koordinator's are in the cluster.
  installCRDs: true
  # The webhook's. A private GKE control plane reaches only 443 and 10250.
  port: 10250
  replicas: 2
  bindTimeout: 30s
  nominate: true
  schedulerNames: [default-scheduler]
  resources:
    requests: {cpu: 100m, memory: 256Mi}
  tls:
    # This names a Secret with tls.crt, tls.key and ca.crt, for nodefacts-placer.<namespace>.svc.
    # If it is empty, the placer makes and rotates its own.
    existingSecret: ""
    # These annotations of the webhook ask an injector for caBundle, which the placer then leaves alone.
    injectorAnnotations: {}
  healthPort: 8081
  # Each of these four that is empty follows the master's.
  priorityClassName: ""
  nodeSelector: {}
  tolerations: []
  affinity: {}
  labels: {}
  podAnnotations: {}
  extraArgs: []
  extraEnvs: []
  extraVolumes: []
  extraVolumeMounts: []
  podSecurityContext: {}
  securityContext: {}
  hostNetwork: false
  dnsPolicy: ""
  dnsConfig: {}
  serviceAccount: {annotations: {}}
  rbac: {create: true}
  networkPolicy: {egress: []}
  startupProbe: {}
  livenessProbe: {}
  readinessProbe: {}
  revisionHistoryLimit: null
  deploymentAnnotations: {}
  # One replica may be away, unless minAvailable or maxUnavailable is given here.
  podDisruptionBudget: {enable: true, unhealthyPodEvictionPolicy: AlwaysAllow}

# Lets only agents reach the master's gRPC port, and applies each workload's networkPolicy.egress.
networkPolicy:
  enabled: false
  # On the host's network the agents call from their nodes' addresses, which must be listed here.
  nodeCIDRs: []

# Both need the Prometheus Operator's CRDs.
serviceMonitor:
  enabled: false
  labels: {}
alerts:
  enabled: false
  labels: {}
prometheus:
  # The ServiceMonitors ask for this interval. If it is empty, Prometheus uses its own.
  scrapeInterval: ""
# A ConfigMap with the dashboard, for Grafana's sidecar.
dashboard:
  enabled: false
  labels: {grafana_dashboard: "1"}

# Refuses anyone but the master the removal or change of a protected label. See docs/losses.md.
editGuard:
  enabled: true

# Warns whoever edits one of our labels by hand that the edit will not last.
editWarning:
  enabled: false

# Removes our labels on `helm uninstall`. The GPU Operator then evicts the driver.
pruneOnUninstall: false
# These values are for the Job that removes them.
prune:
  priorityClassName: ""
  resources: {}
  nodeSelector: {}
  tolerations:
    - operator: Exists
  affinity: {}
  labels: {}
  podAnnotations: {}
  extraArgs: []
  extraEnvs: []
  extraVolumes: []
  extraVolumeMounts: []
  podSecurityContext: {}
  securityContext: {}
  hostNetwork: false
  dnsPolicy: ""
  dnsConfig: {}
  serviceAccount: {annotations: {}}
  rbac: {create: true}
  networkPolicy: {egress: []}
  jobAnnotations: {}

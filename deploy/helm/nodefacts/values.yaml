image:
  # No image is published. Build deploy/Containerfile, push it, and name it here.
  repository: localhost/nodefacts
  tag: ""  # The chart's appVersion, if empty.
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
  podAnnotations: {}

agent:
  priorityClassName: system-node-critical
  resources:
    requests: {cpu: 2m, memory: 56Mi}
  # On GPU nodes, where the NVML probe runs beside the agent.
  gpuResources:
    requests: {cpu: 5m, memory: 96Mi}
  nodeSelector: {}
  podAnnotations: {}
  # Folders of the host to look for the NVIDIA driver in, before the usual ones.
  driverRoots: []
  # The kubelet's folder, if it is not /var/lib/kubelet or that of k0s or MicroK8s.
  kubeletRoot: ""
  # HostToContainer needs / to be a shared mount. None does for a driver that is on the host.
  gpuMountPropagation: HostToContainer
  healthPort: 8479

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

# Places gangs of pods together. Leave it off where Koordinator or ACK does that already.
# It runs on the nodes that the master may run on.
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

# Lets only agents reach the master's gRPC port.
networkPolicy:
  enabled: false
  # With topology.lldp the agents call from their nodes' addresses, which must be listed here.
  nodeCIDRs: []

# Both need the Prometheus Operator's CRDs.
serviceMonitor:
  enabled: false
  labels: {}
alerts:
  enabled: false
  labels: {}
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

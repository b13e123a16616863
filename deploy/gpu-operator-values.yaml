# Values for NVIDIA's gpu-operator chart, to run it with nodefacts in place of its NFD and GFD.
# On a cluster that runs them now, follow docs/migrate.md first: removing NFD strips its labels.
nfd:
  enabled: false
gfd:
  enabled: false
# Give nodefacts the same strategy, as config.gpu.migStrategy, or labels and resources disagree.
mig:
  strategy: single

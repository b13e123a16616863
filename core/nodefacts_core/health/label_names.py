"""The names of the labels that follow from a node's health."""

from nodefacts_core.kube.syntax import FEATURE

HEALTH = f"{FEATURE}gpu-health"
REMEDY = f"{FEATURE}gpu-remedy"
RDMA_HEALTH = f"{FEATURE}rdma-health"
HEALTH_LABELS = (HEALTH, REMEDY, RDMA_HEALTH)

apiVersion: v2
name: nodefacts
description: Hardware facts as Node labels, in place of Node Feature Discovery and GPU Feature Discovery
version: 0.1.0
appVersion: 0.1.0
# The first release whose tokens name their node.
kubeVersion: ">=1.30.0-0"

# What NFD's topology updater wrote for the machine of tests/support/numa.py, less its metadata.
# It was built from openshift/node-feature-discovery at e43aa39b5, and run with -oneshot.
apiVersion: topology.node.k8s.io/v1alpha2
attributes:
- {name: topologyManagerPolicy, value: restricted}
- {name: topologyManagerScope, value: pod}
- {name: nodeTopologyPodsFingerprint, value: pfp0v00147a30384af360434}
kind: NodeResourceTopology
topologyPolicies: [RestrictedPodLevel]
zones:
- costs:
  - {name: node-0, value: 21}
  - {name: node-1, value: 10}
  name: node-1
  resources:
  - {allocatable: '3', available: '2', capacity: '3', name: example.com/vf}
  - {allocatable: '14', available: '12', capacity: '16', name: cpu}
  - {allocatable: '62277025792', available: '53687091200', capacity: '67627380736',
    name: memory}
  - {allocatable: '4294967296', available: '4294967296', capacity: '4294967296', name: hugepages-1Gi}
  - {allocatable: '1073741824', available: '536870912', capacity: '1073741824', name: hugepages-2Mi}
  - {allocatable: '2', available: '1', capacity: '2', name: nvidia.com/gpu}
  type: Node
- costs:
  - {name: node-0, value: 10}
  - {name: node-1, value: 21}
  name: node-0
  resources:
  - {allocatable: '1073741824', available: '1073741824', capacity: '1073741824', name: hugepages-2Mi}
  - {allocatable: '2', available: '0', capacity: '2', name: nvidia.com/gpu}
  - {allocatable: '14', available: '10', capacity: '16', name: cpu}
  - {allocatable: '61203283968', available: '43754979328', capacity: '67422580736',
    name: memory}
  - {allocatable: '4294967296', available: '2147483648', capacity: '4294967296', name: hugepages-1Gi}
  type: Node

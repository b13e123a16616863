"""What the flags name: a machine, a policy, or Kubernetes objects."""

"""Kubernetes' own rules: key syntax, selectors, and where a pod may run."""

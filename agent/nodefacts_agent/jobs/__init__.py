"""Whose job: the pods that had a device when it failed, by the kubelet's word."""

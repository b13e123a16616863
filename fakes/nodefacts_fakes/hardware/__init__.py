"""Fake machines and a fake NVML."""

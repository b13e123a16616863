"""Probes, metrics and TLS."""

"""Holding what the probe reads against what nvidia-smi says."""

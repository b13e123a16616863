"""GPUs through NVML, which is only ever opened in a short-lived child process."""

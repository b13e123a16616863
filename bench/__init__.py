"""Benchmarks and the soak. Everything runs on loopback and ends by itself."""

"""Every vendor's accelerators, from PCI alone."""

"""What the processor says of itself, by instruction, auxiliary vector or /proc/cpuinfo."""

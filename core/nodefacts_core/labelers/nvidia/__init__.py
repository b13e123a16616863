"""The labels of NVIDIA's GPUs, as GFD writes them."""

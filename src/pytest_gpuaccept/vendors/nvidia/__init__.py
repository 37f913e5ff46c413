"""NVIDIA cards, read through NVML."""

"""The gpuaccept command."""

"""AMD cards, read through sysfs and amd-smi or rocm-smi."""

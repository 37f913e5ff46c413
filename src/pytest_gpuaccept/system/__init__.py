"""Linux: sysfs, PCI, NUMA, the kernel log, and running outside programs."""

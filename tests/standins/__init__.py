"""Stand-ins for the outer edge: NVML, CUDA, sysfs, the kernel log, outside programs and the clock.

None imports or patches the product, whose own code runs against them unchanged.
"""

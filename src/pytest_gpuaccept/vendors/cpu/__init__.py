"""CPU workers, which run the real workloads where there is no GPU."""

"""Many hosts, one verdict: run pytest on each through SSH or Slurm, test between them, and merge the records."""

"""A folder to a group of checks. Each has a `spec.py` that declares it to the core."""

"""A package to a vendor. Each has a `vendor.py` that implements `runtime.vendor.Vendor`."""

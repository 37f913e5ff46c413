"""Decide with pytest whether a GPU server is fit to accept."""

__version__ = "0.5.1"

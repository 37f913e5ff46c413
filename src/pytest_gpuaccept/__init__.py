"""Decide with pytest whether a GPU server is fit to accept."""

__version__ = "0.6.1"

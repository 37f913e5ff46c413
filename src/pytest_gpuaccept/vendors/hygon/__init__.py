"""Hygon DCUs, whose driver and tools descend from AMD's."""

"""Limits, waivers, diagnosis and verdict: pure functions of the record."""

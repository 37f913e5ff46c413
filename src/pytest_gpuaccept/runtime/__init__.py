"""Runs work on the cards under deadlines, samples their sensors, and records what it observes."""

"""Units, subjects, findings, and the schemas of metric, group, profile and record."""

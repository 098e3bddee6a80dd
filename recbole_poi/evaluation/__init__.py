"""One tie-aware rank per target, the metrics derived from it, and significance."""

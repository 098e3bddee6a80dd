"""The run folder: filling it, its result, and loading it."""

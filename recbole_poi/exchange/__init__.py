"""A task in the layouts that other people's code reads."""

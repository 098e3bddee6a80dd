"""GSBPL: a trajectory graph learned with self-supervision, and attention over the last week."""

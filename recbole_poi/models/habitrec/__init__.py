"""HabitRec: a revisit head, a new-place head, and a gate between them."""

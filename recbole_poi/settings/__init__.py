"""Settings: where they come from, and which values are allowed."""

"""Training, the run folder, and the commands built on them."""

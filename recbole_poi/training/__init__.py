"""RecBole's trainer, the optimiser, replay on a GPU, and ranks and metrics."""

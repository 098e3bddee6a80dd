"""From atomic files to batches: filters, protocols, the log, pooled statistics and loaders."""

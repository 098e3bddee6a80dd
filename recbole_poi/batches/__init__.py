"""From histories to tensors: windows, graphs, negatives, plans and the loaders."""

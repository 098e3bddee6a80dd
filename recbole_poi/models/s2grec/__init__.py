"""S²GRec: graph-enhanced self-attention over a local graph, with node2vec and contrastive views."""

"""What we use of PyTorch Geometric."""

import warnings

# Importing it scripts some of its classes, which we do not use, and torch warns every user of that.
with warnings.catch_warnings():
    warnings.filterwarnings("ignore", "`torch.jit.script` is")
    from torch_geometric.utils import add_self_loops, scatter, softmax, sort_edge_index

__all__ = ["add_self_loops", "scatter", "softmax", "sort_edge_index"]

"""The three augmentations. They edit the sequence of places, and the graph follows."""

import torch
from torch import Tensor

from recbole_poi.batches.graphs import Trajectories
from recbole_poi.data.ragged import segment_bounds, segment_max, segment_sum, spread, take

DROP, INSERT, SUBSTITUTE = range(3)


def augment(trajectories: Trajectories, correlated: Tensor, operator: Tensor, rates: Tensor) -> Trajectories:
    """A view of each trajectory, in which its operator hits each node at that operator's rate.

    Dropping a node joins its neighbours, and spares the latest node if no other would be left. Insertion puts a
    correlated place before the node's latest visit. Substitution replaces all its visits by one correlated place.

    Shapes:
        correlated: [places + 1, k]
        operator: [trajectories], each DROP, INSERT or SUBSTITUTE
        rates: [3]
    """
    owner, place, device = trajectories.owner, trajectories.place, operator.device
    graph, node_place, node = trajectories.nodes(len(correlated))
    latest = take(node, segment_bounds(owner, trajectories.count)[1:] - 1)
    hit = torch.rand(len(graph), device=device) < take(rates, take(operator, graph))
    emptied = (operator == DROP) & (segment_sum((~hit).long(), graph, trajectories.count) == 0)
    hit = hit.scatter(0, latest, take(hit, latest) & ~emptied)
    partner = take(correlated[node_place, torch.randint(correlated.shape[1], graph.shape, device=device)], node)
    edit = torch.where(take(hit, node), take(operator, owner), -1)
    index = torch.arange(len(place), device=device)
    inserted = (edit == INSERT) & (take(segment_max(index, node, len(graph)), node) == index)
    # Each check-in has two slots: one for an inserted place, then its own.
    checkin, slot = spread(1 - inserted.long(), 2 - (edit == DROP).long())
    replaced = (slot == 0) | (take(edit, checkin) == SUBSTITUTE)
    new_place = torch.where(replaced, take(partner, checkin), take(place, checkin))
    return Trajectories(take(owner, checkin), new_place, trajectories.count)

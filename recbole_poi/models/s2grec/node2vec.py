"""Weighted second-order node2vec (Grover and Leskovec, 2016), with all walks advanced together."""

import torch
import torch.nn.functional as F
from torch import Tensor

from recbole_poi.data.ragged import take
from recbole_poi.models.s2grec.global_graphs import Neighbours

_WINDOW = 5
_WALKS_PER_STEP = 256
_WALKS_AT_ONCE = 1 << 15
_SHARED_NEGATIVES = 64
_NEGATIVES_PER_PAIR = 5
_LEARNING_RATE = 0.8


def random_walks(graph: Neighbours, start: Tensor, length: int, p: float, q: float) -> Tensor:
    """[walks, length]. A step back weighs 1/p, one to a neighbour of the previous place 1, and any other 1/q.

    A walk that reaches a place without neighbours goes on as padding.
    """
    steps = [start]
    for _ in range(length - 1):
        options, weight = take(graph.place, steps[-1]), take(graph.weight, steps[-1])
        if len(steps) > 1:
            known = take(graph.place, steps[-2])
            near = (options[:, :, None] == known[:, None]).any(2)
            weight = weight * torch.where(options == steps[-2][:, None], 1 / p, torch.where(near, 1.0, 1 / q))
        cumulative = weight.cumsum(1)
        drawn = torch.searchsorted(cumulative, (1 - torch.rand_like(weight[:, :1])) * cumulative[:, -1:])
        steps.append(options.gather(1, drawn)[:, 0])
    return torch.stack(steps, 1)


def node2vec(graph: Neighbours, size: int, walks: int, length: int, p: float, q: float) -> Tensor:
    """A vector of length 1 for each place, by skip-gram with negative sampling; 0 for a place without neighbours."""
    device, places = graph.place.device, len(graph.place)
    linked = graph.weight.sum(1) > 0
    start = linked.nonzero()[:, 0].repeat(walks)
    start = take(start, torch.randperm(len(start), device=device))
    centre = _Vectors(torch.randn(places, size, device=device) / size)
    context = _Vectors(torch.randn(places, size, device=device) / size)
    apart = (torch.arange(length, device=device)[:, None] - torch.arange(length, device=device)).abs()
    window = (apart > 0) & (apart <= _WINDOW)
    # A small graph gets smaller steps, so that it still gets enough of them.
    per_step = max(1, min(_WALKS_PER_STEP, len(start) // 64))
    for block in start.split(_WALKS_AT_ONCE) if len(start) else ():
        corpus = random_walks(graph, block, length, p, q)
        for walk in corpus.split(per_step):
            # Negatives are drawn by their frequency in the walks, and a step's pairs share them.
            negative = corpus.take(torch.randint(corpus.numel(), (_SHARED_NEGATIVES,), device=device))
            ours, theirs, noise = centre.table[walk], context.table[walk], context.table[negative]
            paired = window & (walk > 0)[:, :, None] & (walk > 0)[:, None]
            # The gradients of log σ(u·v) and log σ(-u·v) with respect to u·v.
            pull = torch.sigmoid(-ours @ theirs.mT) * paired
            push = -torch.sigmoid(ours @ noise.T) * paired.sum(2, keepdim=True) * _NEGATIVES_PER_PAIR / len(noise)
            centre.ascend(walk, pull @ theirs + push @ noise)
            context.ascend(walk, pull.mT @ ours)
            context.ascend(negative, push.flatten(0, 1).T @ ours.flatten(0, 1))
    vectors = centre.table - (centre.table * linked[:, None]).sum(0) / linked.sum().clamp(min=1)
    return F.normalize(vectors, dim=1) * linked[:, None]


class _Vectors:
    """A table under Adagrad with one rate per row."""

    def __init__(self, table: Tensor) -> None:
        self.table, self.squares = table, torch.full_like(table[:, 0], 1e-8)

    def ascend(self, index: Tensor, gradient: Tensor) -> None:
        rows, position = index.flatten().unique(return_inverse=True)
        summed = self.table.new_zeros(len(rows), self.table.shape[1]).index_add_(0, position, gradient.flatten(0, -2))
        self.squares.index_add_(0, rows, summed.square().sum(1))
        self.table.index_add_(0, rows, summed * (_LEARNING_RATE * take(self.squares, rows).rsqrt())[:, None])


def most_correlated(graph: Neighbours, vectors: Tensor, k: int) -> Tensor:
    """[places + 1, k]: each place's neighbours of the highest cosine. The place itself fills a short row."""
    cosine = torch.stack([(vectors * take(vectors, column)).sum(1) for column in graph.place.T], 1)
    best = cosine.masked_fill(graph.place == 0, -2).topk(min(k, cosine.shape[1])).indices
    chosen = graph.place.gather(1, best)
    return torch.where(chosen > 0, chosen, torch.arange(len(chosen), device=chosen.device)[:, None])

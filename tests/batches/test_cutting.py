from dataclasses import dataclass
from typing import Annotated

import pytest
import torch
from torch import Tensor, tensor

from recbole_poi import Along, Plan
from recbole_poi.batches.cutting import Capacities, cut, round_up


@dataclass(frozen=True)
class Edges(Plan):
    ends: Annotated[Tensor, Along("edges", into="nodes")]
    weight: Annotated[Tensor, Along("edges", fill=-1)]


@dataclass(frozen=True)
class Graphs(Plan):
    target: Annotated[Tensor, Along("nodes", into="targets", multiple=4)]
    edges: Edges
    strongest: Annotated[Tensor, Along("targets", into="edges.edges")]
    absent: Edges | None = None


def example():
    """Three targets with 2, 1 and 3 nodes. The first and the last have edges."""
    edges = Edges(tensor([[0, 1], [3, 4], [5, 3]]), tensor([0.1, 0.2, 0.3]))
    return Graphs(tensor([0, 0, 1, 2, 2, 2]), edges, tensor([0, 0, 2]))


def as_lists(plan):
    return [column.tolist() for column in plan.tensors()]


def test_each_batch_counts_from_its_own_start():
    first, second = cut(example(), [2, 1])
    assert as_lists(first) == [[0, 0, 1], [[0, 1]], [pytest.approx(0.1)], [0, 0]]
    assert as_lists(second) == [[0, 0, 0], [[0, 1], [2, 0]], pytest.approx([0.2, 0.3]), [1]]
    assert second.absent is None


def test_padded_indices_spread_over_the_padding_in_order():
    room = {"batches": 2, "targets": 4, "nodes": 7, "edges.edges": 3}
    first, _ = cut(example(), [2, 1], lambda axis, sizes, multiple: torch.full_like(sizes, room[axis]))
    assert as_lists(first) == [
        [0, 0, 1, 2, 2, 3, 3],
        [[0, 1], [3, 3], [5, 5]],
        pytest.approx([0.1, -1, -1]),
        [0, 0, 1, 2],
    ]


def test_rounding_leaves_every_axis_a_spare_slot():
    assert [list(map(len, part.tensors())) for part in cut(example(), [2, 1], round_up)] == [[4, 2, 2, 3], [4, 3, 3, 2]]


def test_a_batch_may_have_nothing_along_an_axis():
    plan = Graphs(tensor([0, 1]), Edges(torch.zeros(0, 2, dtype=torch.long), torch.zeros(0)), None)
    assert [len(part.edges.ends) for part in cut(plan, [1, 1])] == [0, 0]
    assert all((part.edges.ends >= 1).all() for part in cut(plan, [1, 1], Capacities()))


def test_a_capacity_only_grows_and_always_keeps_spare_slots():
    capacities = Capacities()
    found = [capacities("nodes", tensor(sizes), 1).tolist() for sizes in ([100, 168], [20], [197], [199])]
    assert found == [[229, 229], [229], [229], [265]]


@dataclass(frozen=True)
class Ownerless(Plan):
    value: Annotated[Tensor, Along("nodes")]


@dataclass(frozen=True)
class Unmarked(Plan):
    value: Tensor


@pytest.mark.parametrize(("plan", "words"), [(Ownerless, "must point into one of"), (Unmarked, "must be a plan")])
def test_a_malformed_plan_says_what_it_lacks(plan, words):
    with pytest.raises(TypeError, match=words):
        cut(plan(torch.zeros(2)), [2])

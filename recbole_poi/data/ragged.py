"""Operations on flat tensors whose elements belong to segments of unequal length."""

import torch
from torch import Tensor


def spread(begin: Tensor, end: Tensor) -> tuple[Tensor, Tensor]:
    """Every index of every slice `begin[k]:end[k]`, in order: its slice k, and the index itself."""
    length = end - begin
    owner = torch.repeat_interleave(length)
    return owner, torch.arange(len(owner), device=end.device) + take(end - length.cumsum(0), owner)


def last_of_each(begin: Tensor, end: Tensor, length: int) -> tuple[Tensor, Tensor]:
    """The last `length` indices of each slice, padded on the right with its last, and which are no padding."""
    index = torch.maximum(begin, end - length)[:, None] + torch.arange(length, device=end.device)
    return index.minimum(end[:, None] - 1), index < end[:, None]


def take(values: Tensor, index: Tensor) -> Tensor:
    """`values[index]`, whose backward pass on a CPU is several times faster, and deterministic."""
    return values.index_select(0, index)


def starts(sorted_values: Tensor) -> Tensor:
    """Whether each element differs from the one before it."""
    return sorted_values.diff(prepend=sorted_values[:1] - 1) != 0


def segment_bounds(sorted_segment: Tensor, count: int) -> Tensor:
    """Where each segment starts, and where the last one ends: [count + 1]."""
    return torch.searchsorted(sorted_segment, torch.arange(count + 1, device=sorted_segment.device))


def segment_sum(values: Tensor, segment: Tensor, count: int) -> Tensor:
    """[elements, ...] -> [count, ...]"""
    return values.new_zeros(count, *values.shape[1:]).scatter_add_(0, _along(segment, values), values)


def segment_max(values: Tensor, segment: Tensor, count: int) -> Tensor:
    """[elements, ...] -> [count, ...], with 0 for an empty segment."""
    zeros = values.new_zeros(count, *values.shape[1:])
    return zeros.scatter_reduce_(0, _along(segment, values), values, "amax", include_self=False)


def per_element(values: Tensor, segment: Tensor) -> Tensor:
    """`values[segment]` for rows of a few numbers, where gathering is faster than copying row by row."""
    return values.gather(0, _along(segment, values))


def segment_log_softmax(values: Tensor, segment: Tensor, count: int) -> Tensor:
    shifted = values - per_element(segment_max(values.detach(), segment, count), segment)
    return shifted - per_element(segment_sum(shifted.exp(), segment, count), segment).log()


def rank_within(values: Tensor, segment: Tensor, count: int) -> Tensor:
    """Each element's rank in its segment, from 0 for the smallest. Equal values rank in their given order."""
    if values.dtype == torch.float32:  # its bits order as integers, which sort several times faster
        bits = values.contiguous().view(torch.int32).long()
        ordinal = torch.where(bits < 0, ~bits, bits + 2**31)
    else:
        ordinal = values.unique(return_inverse=True)[1]
    key, order = ((segment << 32) + ordinal).sort(stable=True)
    rank = torch.arange(len(order), device=order.device) - take(segment_bounds(key >> 32, count), key >> 32)
    return torch.empty_like(rank).scatter_(0, order, rank)


def best_per_owner(owner: Tensor, priority: Tensor, owners: int, k: int, *columns: Tensor) -> list[Tensor]:
    """Of each of `columns`, each owner's k elements of the highest priority: [owners, k], padded with 0."""
    rank = rank_within(-priority, owner, owners)
    best = (rank < k).nonzero()[:, 0]
    slot = take(owner, best) * k + take(rank, best)
    return [column.new_zeros(owners * k).scatter_(0, slot, take(column, best)).view(owners, k) for column in columns]


def look_up(sorted_keys: Tensor, keys: Tensor) -> tuple[Tensor, Tensor]:
    """Each key's position in `sorted_keys`, which is not empty, and whether it is really there."""
    position = torch.searchsorted(sorted_keys, keys).clamp_(max=len(sorted_keys) - 1)
    return position, sorted_keys.take(position) == keys


def _along(segment: Tensor, values: Tensor) -> Tensor:
    return segment.view(-1, *[1] * (values.dim() - 1)).expand(-1, *values.shape[1:])

"""How near the hours of a place's earlier visits are to the present one."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from recbole_poi.data.buffers import keep
from recbole_poi.data.histories import Histories
from recbole_poi.data.ragged import segment_sum, starts, take
from recbole_poi.models.habitrec.known import Known
from recbole_poi.nn.clock import SLOTS, hour_kernels, slot


class Hours(nn.Module):
    """Σ over the visits of kernel(slot of the visit, present slot), as a histogram of the slots times the kernel."""

    # [visit's slot, present slot, kernels]
    own_hour: Tensor
    hour_before: Tensor  # on the slot of the check-in before the visit
    target_hour: Tensor

    def __init__(self, timed: bool) -> None:
        super().__init__()
        keep(
            self,
            own_hour=hour_kernels((0, 1, 0.5), (2, 1.5, 0.5), (7, 2.5, 0.5), (14, 3.5, 0.5)),
            hour_before=hour_kernels((0, 1, 1), (0, 2.5, 0.2)),
            target_hour=hour_kernels((0, 0.5, 1), (0, 1, 0.1), (0, 2.5, 0.5), (0, 99, 0)),
        )
        self.width = 6 + 4 * timed

    def forward(self, histories: Histories, shortlist: Known) -> Tensor:
        """[width, shortlist]"""
        # Many targets have the same latest visit to a place, and so the same histogram.
        in_use = torch.zeros_like(histories.index).index_fill_(0, shortlist.position, 1)
        positions, histogram = in_use.nonzero()[:, 0], take(in_use.cumsum(0) - 1, shortlist.position)

        def sums(histograms: Tensor, kernels: Tensor, present_slot: Tensor) -> Tensor:
            for_every_slot = kernels.permute(2, 1, 0) @ histograms  # [kernels, present slot, histograms]
            wanted = take(present_slot, shortlist.target) * len(positions) + histogram
            return for_every_slot.flatten(1).index_select(1, wanted)

        slots = slot(histories.local_time)
        own = _histograms(histories, slots, positions)
        before = _histograms(histories, histories.earlier(slots), positions)
        latest = take(slots, histories.latest)
        found = [sums(own, self.own_hour, latest), sums(before, self.hour_before, latest)]
        if histories.target_local_time is not None:
            found.append(sums(own, self.target_hour, slot(histories.target_local_time)))
        return torch.cat(found)


def _histograms(histories: Histories, slots: Tensor, positions: Tensor) -> Tensor:
    """[SLOTS, positions]: the slots of a place's visits, up to each of the sorted `positions` in `visits.order`.

    A slot of -1 is not counted.
    """
    order, width = histories.visits.order, len(positions) + 2
    node, slots = take(histories.node, order), take(slots, order)
    node_at = take(node, positions)
    # Count each visit at the first of the positions that includes it, and keep a running total.
    first_including = torch.searchsorted(positions, histories.index)
    counted = (take(F.pad(node_at, (0, 1), value=-1), first_including) == node) & (slots >= 0)
    counts = segment_sum(counted.int(), slots.clamp(min=0) * width + first_including + 1, SLOTS * width)
    running = counts.view(SLOTS, -1).cumsum(1, dtype=torch.int32)
    # Take away what the total was before the node's first position.
    node_start = (torch.arange(len(positions), device=positions.device) * starts(node_at)).cummax(0).values
    return (running[:, 1:-1] - running.gather(1, node_start.expand(SLOTS, -1))).float()

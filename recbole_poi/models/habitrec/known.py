"""The places that each target's user knows, and the shortlist among them that the MLP scores."""

from dataclasses import dataclass

import torch
from torch import Tensor

from recbole_poi.data.histories import Histories
from recbole_poi.data.ragged import take


@dataclass(frozen=True)
class Known:
    """Pairs of a target and a place that it has visited."""

    # [pairs]
    pair: Tensor  # which of `Histories.visits`
    target: Tensor
    place: Tensor
    checkin: Tensor  # its latest visit there
    position: Tensor  # of that visit in `Histories.visits.order`
    visits: Tensor
    steps: Tensor  # check-ins since that visit

    @classmethod
    def of(cls, histories: Histories, pair: Tensor) -> Known:
        visits = histories.visits
        target, checkin, position = take(visits.target, pair), take(visits.checkin, pair), take(visits.position, pair)
        steps = take(histories.latest, target) - checkin
        place, count = take(histories.place, checkin), take(visits.count, position)
        return cls(pair, target, place, checkin, position, count.float(), steps.float())

    def __len__(self) -> int:
        return len(self.pair)


def split_known(histories: Histories, listed: Tensor) -> tuple[Known, Known]:
    """The pairs of `Histories.visits` that are `listed`, ordered by target, and the others, ordered by row."""
    shortlist = listed.nonzero()[:, 0]
    by_target = torch.argsort(take(histories.visits.target, shortlist), stable=True)
    return Known.of(histories, take(shortlist, by_target)), Known.of(histories, (~listed).nonzero()[:, 0])

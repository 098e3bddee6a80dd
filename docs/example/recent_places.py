from dataclasses import dataclass
from typing import Annotated

import torch
from torch import Tensor, nn

from recbole_poi import Along, Needs, Plan, PlannedModel


@dataclass(frozen=True)
class Recent(Plan):
    latest: Annotated[Tensor, Along("targets")]
    target: Annotated[Tensor, Along("checkins", into="targets")]
    place: Annotated[Tensor, Along("checkins")]
    weight: Annotated[Tensor, Along("checkins")]


class RecentPlaces(PlannedModel):
    """Scores each place by its fit to the latest one plus the last 20, where each step back counts half."""

    needs = Needs(history_cap=20, replay=True)

    def __init__(self, config, dataset):
        super().__init__(config, dataset)
        self.places = nn.Embedding(self.n_items, config["embedding_size"])
        self.output = nn.Linear(config["embedding_size"], self.n_items)

    def plan(self, histories, labels):
        target = torch.repeat_interleave(histories.end - histories.begin)
        steps_back = torch.arange(len(target), device=target.device) - torch.searchsorted(target, target)
        place = histories.place[histories.latest[target] - steps_back]
        return Recent(histories.place[histories.latest], target, place, 0.5**steps_back)

    def forward(self, plan):
        weighted = self.places(plan.place) * plan.weight[:, None]
        return self.output(self.places(plan.latest).index_add(0, plan.target, weighted))

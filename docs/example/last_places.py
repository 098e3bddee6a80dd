import torch
from torch import nn

from recbole_poi import NextPlaceModel


class LastPlaces(NextPlaceModel):
    """Scores each place by its fit to the last two."""

    history_cap = 2

    def __init__(self, config, dataset):
        super().__init__(config, dataset)
        size = config["embedding_size"]
        self.places = nn.Embedding(self.n_items, size)
        self.output = nn.Linear(2 * size, self.n_items)

    def scores(self, histories):
        # Target k sees histories.place[begin[k]:end[k]], and must read nothing beyond.
        latest = histories.end - 1
        before = (latest - 1).maximum(histories.begin)
        recent = histories.place[torch.stack([before, latest], 1)]
        return self.output(self.places(recent).flatten(1))

    def calculate_loss(self, interaction):
        return nn.functional.cross_entropy(self.full_sort_predict(interaction), interaction["item_id"])

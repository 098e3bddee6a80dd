import torch
from recbole.model.abstract_recommender import SequentialRecommender
from torch import nn


class TimeAware(SequentialRecommender):
    """Scores each place by its fit to the history's places, of which older ones count less."""

    def __init__(self, config, dataset):
        super().__init__(config, dataset)
        self.TIME_SEQ = config["TIME_FIELD"] + config["LIST_SUFFIX"]
        self.half_life = 3600 * config["half_life_hours"]
        self.places = nn.Embedding(self.n_items, 32, padding_idx=0)
        self.output = nn.Linear(32, self.n_items)

    def full_sort_predict(self, interaction):
        times = interaction[self.TIME_SEQ]  # float64, and 0 where the window is padded
        age = (times.amax(1, keepdim=True) - times).float()
        weight = 0.5 ** (age / self.half_life)
        return self.output((self.places(interaction[self.ITEM_SEQ]) * weight[..., None]).sum(1))

    def predict(self, interaction):
        return self.full_sort_predict(interaction)[torch.arange(len(interaction)), interaction[self.ITEM_ID]]

    def calculate_loss(self, interaction):
        return nn.functional.cross_entropy(self.full_sort_predict(interaction), interaction[self.ITEM_ID])

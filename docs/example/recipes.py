import torch
from torch import nn

from recbole_poi import NextPlaceModel


class Crowd(NextPlaceModel):
    """Ranks by how often anyone went there from here, in train."""

    def __init__(self, config, dataset):
        super().__init__(config, dataset)
        before, after = dataset.transitions()  # each has .user, .place, .time and .local_time
        moves = torch.zeros(self.n_items, self.n_items)  # fine for a town; dataset.moves is sparse
        moves.index_put_((before.place, after.place), torch.tensor(1.0), accumulate=True)
        self.keep(moves=moves + torch.linspace(0.5, 0, self.n_items))  # a tie would count against the target

    def scores(self, histories):
        return self.moves[histories.place[histories.latest]]


class Windowed(NextPlaceModel):
    """A GRU over each target's own padded window."""

    history_cap = 10

    def __init__(self, config, dataset):
        super().__init__(config, dataset)
        self.places, self.gru = nn.Embedding(self.n_items, 32), nn.GRU(32, 32, batch_first=True)
        self.output = nn.Linear(32, self.n_items)

    def scores(self, histories):
        index, real = histories.windows(self.history_cap)  # [targets, 10] each
        states, _ = self.gru(self.places(histories.place[index]))
        return self.output(states[torch.arange(len(states)), real.sum(1) - 1])

    def calculate_loss(self, interaction):
        return nn.functional.cross_entropy(self.full_sort_predict(interaction), interaction["item_id"])


class OnePass(Windowed):
    """One causal pass over a row serves up to 32 targets, each of which reads the state after its latest check-in."""

    history_cap = None  # with a cap, a pass from the row's start would read more than a later target may

    def stride(self, targets):
        return torch.full_like(targets, 32)

    def scores(self, histories):
        rows = self.places(histories.place).split(histories.row.bincount().tolist())
        states, _ = self.gru(nn.utils.rnn.pad_sequence(rows, batch_first=True))
        return self.output(states[histories.target_row, histories.latest - histories.begin])

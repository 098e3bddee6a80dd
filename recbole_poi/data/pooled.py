"""Statistics pooled over users, from the train split alone."""

import torch
from torch import Tensor, nn

from recbole_poi.data.buffers import keep
from recbole_poi.data.ragged import look_up, segment_sum, take


class Counts(nn.Module):
    """How often each key occurs in train, in all and for each user.

    A pooled count includes each train target's own check-in, and never a test target's. So models read `by_others`,
    which means the same in every split.
    """

    keys: Tensor  # sorted; the first is -1 and counts nothing, so that no table is empty
    total: Tensor
    own_keys: Tensor  # user * len(keys) + position in `keys`, sorted
    own: Tensor

    def __init__(self, user: Tensor, key: Tensor, limit: int | None = None) -> None:
        """With a `limit`, every key below it has an entry, which saves searching for it."""
        super().__init__()
        self.dense, padding = limit is not None, key.new_tensor([-1])
        keys = torch.cat([padding, key.unique() if limit is None else torch.arange(limit)])
        position = torch.searchsorted(keys, key)
        own_keys, own = torch.cat([padding, user * len(keys) + position]).unique(return_counts=True)
        total = segment_sum(torch.ones(len(key)), position, len(keys))
        keep(self, keys=keys, total=total, own_keys=own_keys, own=own.float())

    def by_others(self, user: Tensor, key: Tensor) -> Tensor:
        """The count of each key without the user's own check-ins."""
        if self.dense:
            return self.by_others_at(user, key + 1)
        position, found = look_up(self.keys, key)
        found = found.nonzero()[:, 0]
        counts = self.by_others_at(take(user, found), take(position, found))
        return counts.new_zeros(len(key)).scatter_(0, found, counts)

    def by_others_at(self, user: Tensor, position: Tensor) -> Tensor:
        """The same for the keys at `position` of `keys`."""
        own, found = look_up(self.own_keys, user * len(self.keys) + position)
        return self.total.take(position) - self.own.take(own) * found

    def entries(self) -> tuple[Tensor, Tensor, Tensor]:
        """Each (user, key, count) that occurs, ordered by user and key."""
        own_keys = self.own_keys[1:]
        return own_keys // len(self.keys), self.keys[own_keys % len(self.keys)], self.own[1:]

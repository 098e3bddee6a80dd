"""The batch that RecBole's sequential models read."""

import torch
from recbole.data.interaction import Interaction

from recbole_poi.data.log import Queries
from recbole_poi.fields import PLACE, USER


def windows(queries: Queries, length: int) -> Interaction:
    """The last `length` places, padded on the right, and of the target only its place."""
    size = (queries.end - queries.begin).clamp(max=length)
    step = torch.arange(length)
    inside = step < size[:, None]
    index = ((queries.end - size)[:, None] + step) * inside
    places = queries.log.place.take(queries.visible.take(index)) * inside
    targets = queries.targets
    return Interaction({USER: targets.user, PLACE: targets.place, f"{PLACE}_list": places, "item_length": size})

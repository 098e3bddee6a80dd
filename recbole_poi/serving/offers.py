"""Which places may be offered to whom."""

import logging
import re
from typing import Annotated

import numpy as np
import pandas as pd
import torch
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PositiveInt
from torch import Tensor

from recbole_poi.data.task import Task
from recbole_poi.errors import unknown
from recbole_poi.fields import CATEGORY
from recbole_poi.geo import chord_km
from recbole_poi.models.distance import squared_chords

# Foursquare's name and id, Gowalla's and Weeplaces' names, and plain words. Not "Furniture / Home Store".
_PRIVATE_HOME = re.compile(
    r"(.*:\s*)?((my |private |friend'?s |family )?(homes?|house|residences?|apartment|flat)|4bf58dd8d48988d103941735)"
    r"|.*\(private\)",
    re.IGNORECASE,
)

Texts = Annotated[
    list[str],
    BeforeValidator(lambda value: [str(one) for one in (value if pd.api.types.is_list_like(value) else [value])]),
]

logger = logging.getLogger(__name__)


class Filters(BaseModel):
    model_config = ConfigDict(extra="forbid")

    top: PositiveInt = 10
    new_only: bool = False
    within_km: float | None = Field(default=None, gt=0)
    category: Texts | None = None
    exclude: Texts | None = None
    min_visitors: int = Field(default=3, ge=0)


def is_private_home(category: str) -> bool:
    return _PRIVATE_HOME.fullmatch(category.strip().replace("_", " ")) is not None


class Offers:
    """Masks over [places + 1]."""

    def __init__(self, task: Task) -> None:
        self.task = task
        self.places = places = len(task.place_ids) + 1
        self.visitors = torch.bincount((task.log.user * places + task.log.place).unique() % places, minlength=places)
        self.home = torch.tensor([False, *map(is_private_home, task.category_ids)])[task.category]

    def masks(self, filters: Filters) -> tuple[Tensor, Tensor]:
        """The places that may be offered to someone who has not been there, and to someone who has."""
        wanted = torch.arange(self.places) > 0
        if filters.category is not None:
            names = self.task.category_ids.str.casefold()
            for name in filters.category:
                if name.casefold() not in names:
                    raise unknown(CATEGORY, name, self.task.category_ids)
            chosen = names.isin([name.casefold() for name in filters.category])
            wanted &= torch.tensor([False, *chosen.tolist()])[self.task.category]
        if filters.exclude:
            excluded = self.task.place_ids.get_indexer(filters.exclude) + 1
            if missing := int(np.sum(excluded == 0)):
                logger.warning("%d of the %d ids to exclude are not places of this model.", missing, len(excluded))
            wanted[excluded] = False
        public = (self.visitors >= filters.min_visitors) & ~self.home if filters.min_visitors else True
        return wanted & public, wanted & (not filters.new_only)

    def within(self, here: Tensor, km: float) -> Tensor:
        """[people, places + 1]: whether each place is this near to each of `here`."""
        return squared_chords(self.task.position[here], self.task.position) <= chord_km(km) ** 2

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
from recbole_poi.nn.geography import squared_chords

# Where people live, as Foursquare, Gowalla and Weeplaces name it. Not "Furniture / Home Store" or "Funeral Home".
_DWELLING = (
    r"homes?|houses?|housing( development)?|residences?|residential( building| area)?|apartments?( building| complex)?"
    r"|flat|condo(minium)?s?|duplex|townhouse|dorm(itory)?|(college )?residence hall|(fraternity|sorority) house"
    r"|trailer park|assisted living|(nursing|retirement|care|mobile) homes?"
)
_FOURSQUARE_IDS = "4bf58dd8d48988d103941735|5032891291d4c4b30a586d68|4d954b06a243a5684965b473|4f2a210c4b9023bd5841ed28"
_PRIVATE_HOME = re.compile(
    rf"(my |private |friend'?s |family )?({_DWELLING})( ?(/|or|&) ?({_DWELLING}))*( ?\(.*\))?"
    rf"|.*\(private\)|{_FOURSQUARE_IDS}",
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
    private_category: Texts | None = None
    exclude: Texts | None = None
    min_visitors: int = Field(default=3, ge=0)


def is_private_home(category: str) -> bool:
    """A category may be a list of several, or a path whose last part is the most exact."""
    names = (re.split("[:>]", path)[-1] for path in re.split("[,;|]", category.replace("_", " ")))
    return any(_PRIVATE_HOME.fullmatch(" ".join(name.split())) for name in names)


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
            wanted &= self._of_categories(filters.category)
        if filters.exclude:
            excluded = self.task.place_ids.get_indexer(filters.exclude) + 1
            if missing := int(np.sum(excluded == 0)):
                logger.warning("%d of the %d ids to exclude are not places of this model.", missing, len(excluded))
            wanted[excluded] = False
        public = (self.visitors >= filters.min_visitors) & ~(self.home & (filters.min_visitors > 0))
        if filters.private_category:
            public = public & ~self._of_categories(filters.private_category)
        return wanted & public, wanted & (not filters.new_only)

    def _of_categories(self, wanted: list[str]) -> Tensor:
        names = self.task.category_ids.str.casefold()
        for name in wanted:
            if name.casefold() not in names:
                raise unknown(CATEGORY, name, self.task.category_ids)
        chosen = names.isin([name.casefold() for name in wanted])
        return torch.tensor([False, *chosen.tolist()])[self.task.category]

    def within(self, here: Tensor, km: float) -> Tensor:
        """[people, places + 1]: whether each place is this near to each of `here`."""
        return squared_chords(self.task.position[here], self.task.position) <= chord_km(km) ** 2

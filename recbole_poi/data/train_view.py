"""All that a model's constructor and `prepare` get: the train check-ins and the places, as a RecBole dataset."""

from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from recbole.config import Config
from recbole.data.dataset import Dataset, SequentialDataset
from recbole.data.interaction import Interaction
from recbole.utils import FeatureSource, FeatureType
from torch import Tensor

from recbole_poi.data.field_names import FieldNames
from recbole_poi.data.log import Checkins, Queries
from recbole_poi.data.pooled import Counts
from recbole_poi.data.ragged import look_up, take
from recbole_poi.data.task import Task
from recbole_poi.errors import needs_coordinates
from recbole_poi.fields import CATEGORY, LATITUDE, LONGITUDE

_AXES = (LATITUDE, LONGITUDE)


class TrainView(SequentialDataset):
    """Its vocabulary covers every split. It keeps nothing from which a valid or test check-in could be reached."""

    log: Checkins  # ordered by user and time
    queries: Queries  # the train targets, each of which sees its user's earlier train check-ins
    category: Tensor  # [places + 1], from 1, those with the most places first
    degrees: Tensor  # [places + 1, 2]: latitude and longitude, float64; NaN unless it is `located`

    def __init__(self, config: Config, task: Task) -> None:
        self.queries = task.queries("train")
        self.log = self.queries.log
        user_begin = torch.searchsorted(task.log.user, self.log.user)
        self._nth = (task.train.nonzero()[:, 0] - user_begin).int()  # of each check-in, in its user's history
        self.located, self._position, self.category = task.located, task.position, task.category
        self.names = names = FieldNames.of(config, task.city.record.get("columns", {}), task.located)
        self._ids = {names.user: task.user_ids, names.place: task.place_ids}
        self._ids |= {name: task.category_ids for name, feature in names.of_places.items() if feature == CATEGORY}
        self.degrees = F.pad(torch.tensor(task.city.places[list(_AXES)].to_numpy(float)), (0, 0, 1, 0))
        degrees = dict(zip(_AXES, self.degrees.T.contiguous(), strict=True))
        self._features = {name: degrees.get(feature, self.category) for name, feature in names.of_places.items()}
        super().__init__(config)

    def _from_scratch(self) -> None:
        """Replaces RecBole's loading, which rounds times to float32, drops the id `NA` and may start a download."""
        self._get_preset()
        self._get_field_from_config()
        names, log = self.names, self.log
        self.inter_feat = Interaction({names.user: log.user, names.place: log.place, names.time: log.time})
        self.item_feat = Interaction({names.place: torch.arange(len(self.category)), **self._features})
        self.user_feat = None
        sources = {names.user: FeatureSource.USER_ID, names.place: FeatureSource.ITEM_ID}
        sources |= {names.time: FeatureSource.INTERACTION} | dict.fromkeys(self._features, FeatureSource.ITEM)
        for field, source in sources.items():
            self.set_field_property(field, FeatureType.TOKEN if field in self._ids else FeatureType.FLOAT, source, 1)
        for field, ids in self._ids.items():
            self.field2id_token[field] = np.array(["[PAD]", *ids.tolist()], dtype=object)
            self.field2token_id[field] = {token: index for index, token in enumerate(self.field2id_token[field])}
        self._aug_presets()

    @property
    def position(self) -> Tensor:
        """[places + 1, 3] km"""
        if not self.located:
            raise needs_coordinates(self.config["model"], self.dataset_name)
        return self._position

    def inter_matrix(self, form: str = "coo", value_field: str | None = None) -> Any:
        """Users × places, with an entry for each train check-in. RecBole's sequential form expects stored windows."""
        return Dataset.inter_matrix(self, form, value_field)

    def _benchmark_presets(self) -> None:
        """The task has already read the files of `benchmark_filename`."""

    def transitions(self, steps: int = 1) -> tuple[Checkins, Checkins]:
        """The earlier and the later of each two train check-ins that are `steps` apart in a user's history."""
        key = (self.log.user << 32) + self._nth
        later, found = look_up(key, key + steps)
        earlier = found.nonzero()[:, 0]
        return self.log[earlier], self.log[take(later, earlier)]

    @cached_property
    def visits(self) -> Counts:
        """Keys are places."""
        return Counts(self.log.user, self.log.place, self.item_num)

    @cached_property
    def moves(self) -> Counts:
        """Keys are `origin * item_num + destination` of a user's consecutive check-ins. Staying put is a move."""
        origin, destination = self.transitions()
        return Counts(origin.user, origin.place * self.item_num + destination.place)

    @property
    def cache_folder(self) -> Path | None:
        """Where costly preparation may be kept: in the data set's folder, if that is on this machine."""
        folder = Path(self.config["data_path"]).expanduser()
        return folder / "cache" if folder.is_dir() else None

"""A task as the RecBole dataset that model constructors, samplers and metrics read."""

from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from recbole.config import Config
from recbole.data.dataset import SequentialDataset
from recbole.data.interaction import Interaction
from recbole.utils import FeatureSource, FeatureType

from recbole_poi.data.pooled import Counts, count_moves, count_visits
from recbole_poi.data.task import Task
from recbole_poi.fields import CATEGORY, PLACE, USER


class TrainView(SequentialDataset):
    """Its vocabulary covers every split, and its `inter_feat` holds the train check-ins only."""

    def __init__(self, config: Config, task: Task) -> None:
        self.task = task
        super().__init__(config)

    def _from_scratch(self) -> None:
        """Replaces RecBole's loading, which rounds times to float32, drops the id `NA` and may start a download."""
        self._get_preset()
        self._get_field_from_config()
        task = self.task
        for field, ids, source in (
            (USER, task.user_ids, FeatureSource.USER_ID),
            (PLACE, task.place_ids, FeatureSource.ITEM_ID),
            (CATEGORY, task.category_ids, FeatureSource.ITEM),
        ):
            self.set_field_property(field, FeatureType.TOKEN, source, 1)
            self.field2id_token[field] = np.array(["[PAD]", *ids.tolist()], dtype=object)
            self.field2token_id[field] = {token: index for index, token in enumerate(self.field2id_token[field])}
        self.inter_feat = Interaction({USER: task.log.user[task.train], PLACE: task.log.place[task.train]})
        self.item_feat = Interaction({PLACE: torch.arange(self.item_num), CATEGORY: task.category})
        self.user_feat = None
        self._aug_presets()

    def _benchmark_presets(self) -> None:
        """The task has already read the files of `benchmark_filename`."""

    @cached_property
    def visits(self) -> Counts:
        return count_visits(self.task.log, self.task.train)

    @cached_property
    def moves(self) -> Counts:
        return count_moves(self.task.log, self.task.train, self.item_num)

    @property
    def cache_folder(self) -> Path | None:
        """Where costly preparation may be kept: in the data set's folder, if that is on this machine."""
        folder = Path(self.config["data_path"]).expanduser().parent / self.dataset_name
        return folder / "cache" if folder.is_dir() else None

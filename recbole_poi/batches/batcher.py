"""From queries to the batch that a model needs: windows, histories or its plan."""

from dataclasses import replace

import torch
from recbole.config import Config
from recbole.data.interaction import Interaction
from recbole.data.transform import construct_transform
from recbole.sampler import RepeatableSampler
from torch import Tensor

from recbole_poi.batches.needs import Needs
from recbole_poi.batches.plan import Labels, Planned
from recbole_poi.batches.windows import windows
from recbole_poi.data.histories import Histories
from recbole_poi.data.log import Queries
from recbole_poi.data.ragged import starts, take
from recbole_poi.data.train_view import TrainView
from recbole_poi.fields import NEGATIVES

type Batch = Interaction | Planned

SCORES_PER_BATCH = 1 << 23  # 32 MB of float32


class Batcher:
    def __init__(self, config: Config, view: TrainView, needs: Needs) -> None:
        self.config, self.view, self.needs = config, view, needs
        self.device = config["device"] if needs.plan else torch.device("cpu")  # where histories are gathered
        self.scoring_size = max(1, min(config["eval_batch_size"], SCORES_PER_BATCH // view.item_num))
        self._transform = construct_transform(config)
        self._sampler: RepeatableSampler | None = None

    def for_scoring(self, queries: Queries) -> Batch:
        if self.needs.plan is None:
            return self.interaction(queries)
        with torch.no_grad():
            return Planned(self.needs.plan(self.histories(queries, queries.begin), None), None)

    def interaction(self, queries: Queries) -> Interaction:
        """A batch for scoring that is not planned yet."""
        if not self.needs.windows:
            return self._named(self.histories(queries, queries.begin), queries)
        batch = self._windows(queries)
        # RecBole's other transforms add random views, which only losses read.
        return self._transform(self.view, batch) if self.config["transform"] == "inverse_itemseq" else batch

    def for_training(
        self, queries: Queries, row: Tensor, batch: Tensor | None = None, negatives: Tensor | None = None
    ) -> Batch:
        """Neighbours with the same `row` share one. A plan may cover several batches: `batch` has each target's."""
        negatives = self._negatives(queries) if negatives is None else negatives
        if self.needs.windows:
            interaction = self._transform(self.view, self._windows(queries))
            if negatives is not None:  # RecBole's losses take one negative a row
                interaction = interaction.repeat(self.needs.negatives)
                interaction[self.view.names.negatives] = negatives.T.flatten()
            return interaction
        histories = self.histories(queries, row, batch)
        if self.needs.plan is None:
            interaction = self._named(histories, queries)
            if negatives is not None:
                interaction[NEGATIVES] = interaction[self.view.names.negatives] = negatives
            return interaction
        weight = take(torch.bincount(histories.batch).reciprocal(), histories.batch)
        labels = Labels(queries.targets.place, weight, negatives).to(self.device)
        with torch.no_grad():
            return Planned(self.needs.plan(histories, labels), labels)

    def histories(self, queries: Queries, row: Tensor, batch: Tensor | None = None) -> Histories:
        new_row = starts(row) if batch is None else starts(row) | starts(batch)
        cap, size = self.needs.history_cap, self.needs.block
        if size:
            block = queries.block(size)
            new_row |= starts(block)
            if cap:
                queries = replace(queries, begin=queries.begin + ((block + 1) * size - cap).clamp(min=0))
        histories = Histories.gather(queries, new_row, cap, self.needs.target_time, batch)
        return histories.to(self.device)

    def _windows(self, queries: Queries) -> Interaction:
        return windows(queries, self.view, self.needs.lists, self.needs.target_time)

    def _named(self, histories: Histories, queries: Queries) -> Interaction:
        """With the user and the target's place under the settings' names too."""
        interaction, names = histories.as_interaction(queries.targets.place), self.view.names
        interaction[names.user], interaction[names.place] = histories.user, queries.targets.place
        return interaction

    def _negatives(self, queries: Queries) -> Tensor | None:
        """[targets, n]"""
        if not self.needs.negatives:
            return None
        if self._sampler is None:
            sampling = self.config["train_neg_sample_args"]
            self._sampler = RepeatableSampler("train", self.view, sampling["distribution"], sampling["alpha"])
        user, place = queries.targets.user.cpu().numpy(), queries.targets.place.cpu().numpy()
        return self._sampler.sample_by_user_ids(user, place, self.needs.negatives).view(self.needs.negatives, -1).T

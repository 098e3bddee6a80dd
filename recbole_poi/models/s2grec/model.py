"""S²GRec, from "Self-supervised Graph-based Point-of-interest Recommendation".

docs/models/s2grec.md lists what is the paper's and what is ours.
"""

import torch
from recbole.config import Config
from torch import Tensor, nn

from recbole_poi.batches.needs import Needs
from recbole_poi.data.histories import Histories
from recbole_poi.data.ragged import take
from recbole_poi.data.train_view import TrainView
from recbole_poi.models.dot_product import SelfSupervisedModel
from recbole_poi.models.s2grec.gsan import GSANLayer, StructureBias
from recbole_poi.models.s2grec.node_vectors import NodeVectors
from recbole_poi.models.s2grec.plan import BUCKETS, InnerScope, Inputs, Planner, Scope, Views
from recbole_poi.models.s2grec.pretraining import pretrain
from recbole_poi.models.s2grec.settings import Settings
from recbole_poi.nn.dropout import Dropout
from recbole_poi.nn.losses import info_nce


class S2GRec(SelfSupervisedModel):
    Settings = Settings
    correlated: Tensor  # [places + 1, k]

    def __init__(self, config: Config, dataset: TrainView) -> None:
        super().__init__(config, dataset)
        self.settings = settings = Settings.of(config)
        self.needs = Needs(history_cap=config["MAX_ITEM_LIST_LENGTH"], coordinates=True)
        self.planner = Planner(settings, dataset, self.category, self.n_categories)
        size = settings.embedding_size
        self.place_embedding = self.embedding(self.n_items, size, settings.initializer_range)  # row 0 is the master
        self.encodings = nn.Parameter(torch.zeros((4 if settings.use_graph_encodings else 1) * BUCKETS, size))
        if settings.use_graph_encodings:
            categories = self.n_categories if settings.use_categories else 0
            self.structure = StructureBias(settings.n_heads, settings.max_hops, categories)
        self.layers = nn.ModuleList(GSANLayer(size, settings.n_heads) for _ in range(settings.n_layers))
        self.dropout = Dropout(settings.dropout_prob)
        self.readout = nn.Linear(2 * size, size, bias=False)
        with torch.no_grad():  # it starts out recommending the history's places
            self.readout.weight.copy_(torch.eye(size).repeat(1, 2) * 0.3)
        correlated = 2 * min(settings.correlated_places, settings.graph_neighbours)
        self.register_buffer("correlated", torch.arange(self.n_items)[:, None].repeat(1, correlated))

    @torch.no_grad()
    def prepare(self, dataset: TrainView) -> None:
        """node2vec on both global graphs: the initial place embeddings, and each place's correlated places."""
        settings = self.settings
        if not (settings.use_pretraining or settings.contrastive_weight):
            return
        vectors, correlated = pretrain(dataset, settings, self.device)
        self.correlated.copy_(correlated)
        if settings.use_pretraining:
            # The random part stays: it tells apart places that the graphs do not.
            scale = settings.initializer_range * settings.embedding_size**0.5 / 2
            self.place_embedding.weight.add_(vectors, alpha=scale)

    def plan_inputs(self, histories: Histories, training: bool) -> Inputs:
        return self.planner(histories, self.correlated if training and self.settings.contrastive_weight else None)

    def encode_with_views(self, inputs: Inputs) -> tuple[Tensor, Tensor | None]:
        """W [master ‖ latest] of each target's graph, and λ times the contrastive loss."""
        latest, master = self.represent(inputs)
        query = self.dropout(self.readout(take(torch.cat([master, latest], 1), inputs.target_graph)))
        return query, self._contrastive_loss(master, inputs.views) if inputs.views else None

    def represent(self, inputs: Inputs) -> tuple[Tensor, ...]:
        """The last layer's vectors of each graph's latest node and of its master, [graphs, size] each.

        A node starts as its place's embedding plus its popularity and sequential encodings.
        """
        nodes = NodeVectors(self.place_embedding(inputs.place), inputs.node_place, self.encodings, inputs.codes)
        *inner_layers, last_layer = self.layers
        if inner := inputs.inner:
            bias = self._inner_bias(inner)
            for layer in inner_layers:
                nodes = NodeVectors(layer(nodes, inner.every_node[None], inner, bias), inner.every_node)
        return last_layer(nodes, inputs.queries.T, inputs.last, self._last_bias(inputs.last)).chunk(2)

    def _inner_bias(self, scope: InnerScope) -> Tensor | None:
        if scope.structure is None:
            return None
        of_place, of_master = self.structure(scope.structure).chunk(2)
        return of_master.where(scope.from_master, of_place)

    def _last_bias(self, scope: Scope) -> Tensor | None:
        """For each head, that of the latest place and then that of the master."""
        if scope.structure is None:
            return None
        return self.structure(scope.structure).unflatten(0, (2, -1)).transpose(0, 1).flatten(0, 1)

    def _contrastive_loss(self, master: Tensor, views: Views) -> Tensor:
        """InfoNCE: two views of a history are a positive pair, and views of other users' histories the negatives.

        Views are compared by their masters, which sum up the whole graph. With the latest node, that one place would
        tell which views belong together.
        """
        both = take(master, views.graphs.T.flatten()).unflatten(0, (2, -1))
        excluded = ((views.user[:, None] == views.user) | (views.user == 0)).fill_diagonal_(False)
        loss = info_nce(both, excluded, self.settings.contrastive_temperature) @ views.share
        return self.settings.contrastive_weight * loss

"""S²GRec, from "Self-supervised Graph-based Point-of-interest Recommendation".

docs/models/s2grec.md lists what is the paper's and what is ours.
"""

import hashlib
import logging
from contextlib import suppress

import torch
import torch.nn.functional as F
from pydantic import Field, PositiveInt, model_validator
from recbole.config import Config
from torch import Tensor, nn

from recbole_poi.batches.graphs import Trajectories
from recbole_poi.data.histories import Histories
from recbole_poi.data.ragged import segment_sum, take
from recbole_poi.data.train_view import TrainView
from recbole_poi.errors import InputError
from recbole_poi.host import seeded
from recbole_poi.models.base import DotProductModel, DotProductSettings
from recbole_poi.models.provenance import package_hash
from recbole_poi.models.s2grec.augment import augment
from recbole_poi.models.s2grec.global_graphs import Neighbours, spatial_graph, temporal_graph
from recbole_poi.models.s2grec.gsan import GSANLayer, NodeVectors, Scope, StructureBias
from recbole_poi.models.s2grec.local_graph import LocalGraphs, Paths
from recbole_poi.models.s2grec.node2vec import most_correlated, node2vec
from recbole_poi.settings.schema import Positive, Rate, Share, Weight
from recbole_poi.tensor_file import load_tensors, save_tensors

BUCKETS = 20  # of each count or age

logger = logging.getLogger(__name__)


def bucket(count: Tensor) -> Tensor:
    """0, 1, 2, 3 apart, then two buckets for each doubling."""
    return (2 * torch.log2(count + 1.0) + 1e-4).long().clamp(max=BUCKETS - 1)


class S2GRec(DotProductModel):
    correlated: Tensor
    rates: Tensor

    class Settings(DotProductSettings):
        embedding_size: PositiveInt
        n_layers: PositiveInt
        n_heads: PositiveInt
        initializer_range: Positive
        dropout_prob: Rate
        max_hops: PositiveInt
        contrastive_weight: Weight
        contrastive_temperature: Positive
        contrastive_batch_size: int = Field(ge=2)
        node_dropout_prob: Share
        node_insertion_prob: Share
        node_substitution_prob: Share
        correlated_places: PositiveInt
        graph_neighbours: PositiveInt
        spatial_radius_km: Positive
        walks_per_place: PositiveInt
        walk_length: int = Field(ge=2)
        walk_return_parameter: Positive
        walk_in_out_parameter: Positive
        use_pretraining: bool
        use_categories: bool
        use_graph_encodings: bool

        @model_validator(mode="after")
        def _heads_divide(self) -> "S2GRec.Settings":
            if self.embedding_size % self.n_heads:
                raise ValueError(f"--n_heads={self.n_heads} must divide --embedding_size={self.embedding_size}.")
            return self

    def __init__(self, config: Config, dataset: TrainView) -> None:
        super().__init__(config, dataset)
        self.settings = settings = self.Settings.of(config)
        size = settings.embedding_size
        self.visits = dataset.visits
        self.place_embedding = self.embedding(self.n_items, size, settings.initializer_range)  # row 0 is the master
        self.encodings = nn.Parameter(torch.zeros((4 if settings.use_graph_encodings else 1) * BUCKETS, size))
        if settings.use_graph_encodings:
            categories = self.n_categories if settings.use_categories else 0
            self.structure = StructureBias(settings.n_heads, settings.max_hops, categories)
        self.layers = nn.ModuleList(GSANLayer(size, settings.n_heads) for _ in range(settings.n_layers))
        self.dropout = nn.Dropout(settings.dropout_prob)
        self.readout = nn.Linear(2 * size, size, bias=False)
        with torch.no_grad():  # it starts out recommending the history's places
            self.readout.weight.copy_(torch.eye(size).repeat(1, 2) * 0.3)
        rates = [settings.node_dropout_prob, settings.node_insertion_prob, settings.node_substitution_prob]
        self.keep(rates=torch.tensor(rates))
        correlated = 2 * min(settings.correlated_places, settings.graph_neighbours)
        self.register_buffer("correlated", torch.arange(self.n_items)[:, None].repeat(1, correlated))

    @torch.no_grad()
    def prepare(self, dataset: TrainView) -> None:
        """node2vec on both global graphs: the initial place embeddings, and each place's correlated places."""
        settings = self.settings
        if not (settings.use_pretraining or settings.contrastive_weight):
            return
        graphs = (
            temporal_graph(dataset.moves.to(self.device), self.n_items, settings.graph_neighbours),
            spatial_graph(self.position, settings.graph_neighbours, settings.spatial_radius_km),
        )
        vectors = [self._node2vec(graph, dataset) for graph in graphs]
        lists = [most_correlated(*pair, settings.correlated_places) for pair in zip(graphs, vectors, strict=True)]
        self.correlated.copy_(torch.cat(lists, 1))
        if settings.use_pretraining:
            # The random part stays: it tells apart places that the graphs do not.
            scale = settings.initializer_range * settings.embedding_size**0.5 / 2
            self.place_embedding.weight.add_(vectors[0] + vectors[1], alpha=scale)

    def _node2vec(self, graph: Neighbours, dataset: TrainView) -> Tensor:
        settings, seed = self.settings, dataset.config["seed"]
        arguments = (settings.embedding_size, settings.walks_per_place, settings.walk_length)
        bias = (settings.walk_return_parameter, settings.walk_in_out_parameter)
        digest = hashlib.sha256(repr((arguments, bias, seed, graph.place.device.type, package_hash())).encode())
        for table in (graph.place, graph.weight):
            digest.update(table.cpu().numpy().tobytes())
        path = dataset.cache_folder and dataset.cache_folder / f"node2vec-{digest.hexdigest()[:16]}.npz"
        if path and path.exists():
            with suppress(InputError):  # a damaged entry is made again
                return load_tensors(path)[0]["vectors"].to(self.device)
        logger.info("Running node2vec on a global graph.")
        with seeded(seed, graph.place.device):
            vectors = node2vec(graph, *arguments, *bias)
        if path:
            with suppress(OSError):  # the data folder may be read-only
                save_tensors(path, {"vectors": vectors})
        return vectors

    def encode(self, histories: Histories) -> tuple[Tensor, Tensor | None]:
        trajectories = Trajectories.of(histories.place, histories.begin, histories.end)
        if not (self.training and self.settings.contrastive_weight):
            return self._query(*self.represent(trajectories, histories.user)), None
        # The first rows of a shuffled batch are a random sample of it.
        size, count = min(self.settings.contrastive_batch_size, len(histories)), len(histories)
        begin, end, user = (column[:size].repeat(2) for column in (histories.begin, histories.end, histories.user))
        operator = torch.randint(3, end.shape, device=end.device)
        views = augment(Trajectories.of(histories.place, begin, end), self.correlated, operator, self.rates)
        everything = Trajectories(
            torch.cat([trajectories.owner, views.owner + count]),
            torch.cat([trajectories.place, views.place]),
            count + views.count,
        )
        master, latest = self.represent(everything, torch.cat([histories.user, user]))
        # Views are compared by their masters, which sum up the whole graph. With the latest node, that one place
        # would tell which views belong together.
        one, other = master[count:].chunk(2)
        loss = info_nce(one, other, user[:size], self.settings.contrastive_temperature)
        return self._query(master[:count], latest[:count]), self.settings.contrastive_weight * loss

    def _query(self, master: Tensor, latest: Tensor) -> Tensor:
        return self.dropout(self.readout(torch.cat([master, latest], 1)))

    def represent(self, trajectories: Trajectories, user: Tensor) -> tuple[Tensor, ...]:
        """The last layer's vectors of each graph's master node and of its latest node, [trajectories, size] each."""
        encoded = self.settings.use_graph_encodings
        graphs = LocalGraphs.of(trajectories, self.n_items, merge_visits=encoded)
        counts = [graphs.age]
        if encoded:
            degree = segment_sum(torch.ones_like(graphs.sink), graphs.sink, len(graphs.place))
            counts += [graphs.visits, degree, self.visits.by_others(take(user, graphs.graph), graphs.place)]
        codes = torch.stack([bucket(count) + BUCKETS * index for index, count in enumerate(counts)], 1)
        places, index = graphs.place.unique(return_inverse=True)
        nodes = NodeVectors(self.place_embedding(places), index, self.encodings, codes)

        *inner, last = self.layers
        if inner:
            scope = self._from_every_node(graphs)
            for layer in inner:
                nodes = NodeVectors(layer(nodes, scope), scope.queries)
        return last(nodes, self._from_master_and_latest(graphs)).chunk(2)

    def _from_every_node(self, graphs: LocalGraphs) -> Scope:
        every, is_master = torch.arange(len(graphs.place), device=graphs.place.device), graphs.place == 0
        paths, of_place, of_master = self._biases(graphs, take(graphs.latest, graphs.graph).where(is_master, every))
        return Scope(every, paths.query, paths.node, of_master.where(take(is_master, paths.query)[:, None], of_place))

    def _from_master_and_latest(self, graphs: LocalGraphs) -> Scope:
        paths, of_place, of_master = self._biases(graphs, graphs.latest)
        queries = torch.cat([graphs.bounds[:-1], graphs.latest])
        query = torch.cat([paths.query, paths.query + len(graphs.latest)])
        return Scope(queries, query, paths.node.repeat(2), torch.cat([of_master, of_place]))

    def _biases(self, graphs: LocalGraphs, origins: Tensor) -> tuple[Paths, Tensor, Tensor]:
        """The paths from `origins`, and their bias for a place's attention and for the master's."""
        if not self.settings.use_graph_encodings:
            paths = Paths.of(graphs, origins, max_hops=0)
            none = self.position.new_zeros(len(paths.node), 1)
            return paths, none, none
        paths = Paths.of(graphs, origins, self.settings.max_hops)
        of_place, of_master = self.structure(graphs, paths, self.position, self.category).chunk(2, 1)
        return paths, of_place, of_master


def info_nce(one: Tensor, other: Tensor, user: Tensor, temperature: float) -> Tensor:
    """Two views of a history are a positive pair. Views of other users' histories are the negatives."""
    index = torch.arange(len(user), device=user.device)
    logits = F.normalize(one, dim=1) @ F.normalize(other, dim=1).T / temperature
    return F.cross_entropy(logits.masked_fill((user[:, None] == user) & (index[:, None] != index), -torch.inf), index)

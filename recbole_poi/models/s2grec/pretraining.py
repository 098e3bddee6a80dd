"""node2vec on both global graphs, cached beside the data."""

import hashlib
import logging
from contextlib import suppress

import torch
from torch import Tensor

from recbole_poi.data.train_view import TrainView
from recbole_poi.errors import InputError
from recbole_poi.host import seeded
from recbole_poi.models.provenance import package_hash
from recbole_poi.models.s2grec.global_graphs import Neighbours, spatial_graph, temporal_graph
from recbole_poi.models.s2grec.node2vec import most_correlated, node2vec
from recbole_poi.models.s2grec.settings import Settings
from recbole_poi.tensor_file import load_tensors, save_tensors

logger = logging.getLogger(__name__)


def pretrain(view: TrainView, settings: Settings, device: torch.device) -> tuple[Tensor, Tensor]:
    """Each place's vectors from the two graphs, summed, and its correlated places in both."""
    temporal = temporal_graph(view.moves.to(device), view.item_num, settings.graph_neighbours)
    spatial = spatial_graph(view.position.to(device), settings.graph_neighbours, settings.spatial_radius_km)
    by_time, by_space = _vectors(temporal, view, settings), _vectors(spatial, view, settings)
    k = settings.correlated_places
    correlated = torch.cat([most_correlated(temporal, by_time, k), most_correlated(spatial, by_space, k)], 1)
    return by_time + by_space, correlated


def _vectors(graph: Neighbours, view: TrainView, settings: Settings) -> Tensor:
    seed, device = view.config["seed"], graph.place.device
    arguments = (settings.embedding_size, settings.walks_per_place, settings.walk_length)
    bias = (settings.walk_return_parameter, settings.walk_in_out_parameter)
    digest = hashlib.sha256(repr((arguments, bias, seed, device.type, package_hash())).encode())
    for table in (graph.place, graph.weight):
        digest.update(table.cpu().numpy().tobytes())
    path = view.cache_folder and view.cache_folder / f"node2vec-{digest.hexdigest()[:16]}.npz"
    if path and path.exists():
        with suppress(InputError):  # a damaged entry is made again
            return load_tensors(path)[0]["vectors"].to(device)
    logger.info("Running node2vec on a global graph.")
    with seeded(seed, device):
        vectors = node2vec(graph, *arguments, *bias)
    if path:
        with suppress(OSError):  # the data folder may be read-only
            save_tensors(path, {"vectors": vectors})
    return vectors

"""GeoSAN (Lian, Wu, Ge, Xie and Chen, KDD 2020): self-attention over places and their map tiles."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Any, Literal, NamedTuple, cast

import torch
import torch.nn.functional as F
from pydantic import PositiveInt, model_validator
from recbole.config import Config
from scipy.spatial import KDTree
from torch import Tensor, nn

from recbole_poi.batches.candidates import Candidates
from recbole_poi.batches.graphs import distinct_per_batch
from recbole_poi.batches.lanes import Lanes
from recbole_poi.batches.plan import BATCHES, TARGETS, Along, Labels, Plan
from recbole_poi.data.histories import Histories
from recbole_poi.data.ragged import take
from recbole_poi.data.train_view import TrainView
from recbole_poi.models.candidates import CandidatePlan
from recbole_poi.models.dot_product import dot
from recbole_poi.models.rivals.base import LaneSettings, Rival
from recbole_poi.models.rivals.quadkeys import NO_TILE, TileEncoder, quadkeys
from recbole_poi.nn.attention import Encoder, masked_softmax, sinusoids
from recbole_poi.nn.losses import softmax_loss
from recbole_poi.settings.schema import Positive

_KEPT_NEIGHBOURS = 256


class Settings(LaneSettings):
    loss_type: Literal["CE", "weighted_BCE"]  # type: ignore[assignment]
    n_layers: PositiveInt
    geography_size: PositiveInt
    geography_layers: PositiveInt
    use_decoder: bool
    near_negatives: PositiveInt
    nearest_places: PositiveInt
    negative_temperature: Positive

    @model_validator(mode="after")
    def _decoder_has_few_candidates(self) -> Settings:
        if self.use_decoder and self.loss_type == "CE":
            raise ValueError("--use_decoder attends once for each candidate. It needs --loss_type=weighted_BCE.")
        return self


@dataclass(frozen=True)
class Tiles(Plan):
    batch: Annotated[Tensor, Along("tiles", into=BATCHES, multiple=128)]
    quadkey: Annotated[Tensor, Along("tiles", fill=NO_TILE)]  # ascending


@dataclass(frozen=True)
class Inputs(Plan):
    lanes: Lanes
    tiles: Tiles | None = None  # all that the batch reads, unless it rates every place
    negatives: Annotated[Tensor | None, Along(TARGETS)] = None


class State(NamedTuple):
    lanes: Lanes
    states: Tensor  # F: [lanes, L, size]
    quadkey: Tensor  # [tiles]
    geography: Tensor  # [tiles, geography_size]


class GeoSAN(Rival):
    Settings = Settings
    uses_coordinates = True
    quadkey: Tensor  # of each place
    all_tiles: Tensor
    positions: Tensor

    def __init__(self, config: Config, dataset: TrainView) -> None:
        super().__init__(config, dataset)
        settings, quadkey = self.settings, quadkeys(dataset.degrees.nan_to_num())
        size = settings.embedding_size + settings.geography_size
        self.keep(quadkey=quadkey, all_tiles=quadkey.unique(), positions=sinusoids(self.length, size))
        self.place_embedding = self.places(settings.embedding_size)
        self.geography = TileEncoder(settings.geography_size, settings.geography_layers, settings.dropout_prob)
        self.encoder = Encoder(size, 1, size, settings.n_layers, settings.dropout_prob)
        if settings.use_decoder:
            self.decoder_norm, self.numbers_per_score = nn.LayerNorm(size), max(size, self.length)

    def plan_inputs(self, histories: Histories, training: bool) -> Inputs:
        return Inputs(self.lay_out(histories)[0])

    def plan(self, histories: Histories, labels: Labels | None) -> CandidatePlan:
        plan = super().plan(histories, labels)
        inputs = cast(Inputs, plan.inputs)
        if labels is not None and self.loss_type == "weighted_BCE":
            drawn = torch.randint(self.near.shape[1], (len(histories), self.settings.near_negatives))
            inputs = replace(inputs, negatives=self.near[labels.place[:, None], drawn.to(self.near.device)])
            rated = torch.cat([labels.place[:, None], cast(Tensor, inputs.negatives)], 1)
            place, batch = rated.flatten(), histories.batch.repeat_interleave(rated.shape[1])
        elif plan.sample:
            place, batch = plan.sample.place, plan.sample.batch
        else:
            return plan
        place, batch = torch.cat([place, histories.place]), torch.cat([batch, take(histories.row_batch, histories.row)])
        tiles = distinct_per_batch(take(self.quadkey, place), batch, NO_TILE)
        return replace(plan, inputs=replace(inputs, tiles=Tiles(tiles.batch, tiles.value)))

    @cached_property
    def near(self) -> Tensor:
        """[places + 1, n]: evenly spaced ranks among each place's nearest others."""
        points = self.position[1:].cpu()
        most = min(self.settings.nearest_places, len(points) - 1)
        ranks = torch.linspace(2, most + 1, min(most, _KEPT_NEIGHBOURS)).round().long()
        found = torch.from_numpy(KDTree(points).query(points, [1, *ranks.tolist()])[1])
        # Among places at one spot, a place need not be its own nearest.
        others = found[:, 1:].where(found[:, 1:] != torch.arange(len(found))[:, None], found[:, :1])
        return F.pad(others + 1, (0, 0, 1, 0)).to(self.position.device)

    def encode(self, inputs: Inputs) -> State:
        """F = causal Encoder(√size·z + position)"""
        if inputs.tiles:
            quadkey, geography = inputs.tiles.quadkey, self.geography(inputs.tiles.quadkey)
        else:
            quadkey, geography = self.all_tiles, self.geography.of_all(self.all_tiles)
        z = self._vectors(inputs.lanes.place, quadkey, geography)
        later = torch.ones(self.length, self.length, dtype=torch.bool, device=z.device).triu(1)
        states = self.encoder(self.dropout(z * z.shape[2] ** 0.5 + self.positions), later)
        return State(inputs.lanes, states, quadkey, geography)

    def _vectors(self, place: Tensor, quadkey: Tensor, geography: Tensor) -> Tensor:
        """z = √d·e(p) ‖ geo(p)"""
        tile = torch.searchsorted(quadkey, self.quadkey[place]).clamp(max=len(quadkey) - 1)
        e = self.place_embedding(place)
        return torch.cat([e * e.shape[-1] ** 0.5, F.embedding(tile, geography)], -1)

    def rate(self, state: State, place: Tensor) -> Tensor:
        """Fₙ·z_v or, with the decoder, z_v·LayerNorm(Fₙ + Σⱼ softmaxⱼ(z_v·Fⱼ / √size) Fⱼ)."""
        lanes, z = state.lanes, self._vectors(place, state.quadkey, state.geography)
        latest = lanes.at_latest(state.states)
        if not self.settings.use_decoder:
            return dot(latest, z)
        states = take(state.states, lanes.lane)
        seen = torch.arange(self.length, device=z.device) <= lanes.latest[:, None, None]
        context = masked_softmax(z @ states.mT / z.shape[-1] ** 0.5, seen) @ states
        return (z * self.decoder_norm(latest[:, None] + context)).sum(2)

    def cross_entropy(self, state: State, sample: Candidates | None, answer: Tensor, weight: Tensor) -> Tensor:
        z = self._vectors(sample.place if sample else self.all_places()[1:], state.quadkey, state.geography)
        return softmax_loss(
            state.lanes.at_latest(state.states), z, answer, weight, sample.correction if sample else None
        )

    def place_loss(self, state: State, plan: Any, labels: Labels) -> Tensor:
        """The authors' is softplus(-y) + Σₖ softmaxₖ(yₖ / τ)·softplus(yₖ), over negatives k near the target."""
        if self.loss_type == "CE":
            return super().place_loss(state, plan, labels)
        scores = self.rate(state, torch.cat([labels.place[:, None], plan.inputs.negatives], 1))
        importance = (scores[:, 1:] / self.settings.negative_temperature).softmax(1)
        return labels.mean(F.softplus(-scores[:, 0]) + (importance * F.softplus(scores[:, 1:])).sum(1))

"""HabitRec: P(place) = g·P_revisit(place) + (1 - g)·P_new(place). See docs/models/habitrec.md."""

import torch
import torch.nn.functional as F
from pydantic import PositiveInt
from recbole.config import Config
from recbole.data.interaction import Interaction
from torch import Tensor, nn

from recbole_poi.data.histories import Histories
from recbole_poi.data.ragged import segment_sum, take
from recbole_poi.data.train_view import TrainView
from recbole_poi.fields import PLACE
from recbole_poi.models.base import NextPlaceModel
from recbole_poi.models.habitrec.contexts import CELLS
from recbole_poi.models.habitrec.crowd import Crowd
from recbole_poi.models.habitrec.habits import TENDENCIES, Habits, Known
from recbole_poi.models.habitrec.heads import NewPlaceHead, RevisitHead
from recbole_poi.models.habitrec.surroundings import Askers, signals
from recbole_poi.nn.clock import GAP_BUCKETS, SLOTS, gap_bucket, log_hours, slot, weekday
from recbole_poi.nn.geography import distance_km
from recbole_poi.nn.losses import NEVER, sample_candidates
from recbole_poi.settings.schema import Rate, Schema

_CELL_KM = 0.5
_POOLED_FEATURES = 4
_ROWS_PER_USER, _MIN_STRIDE = 16, 16


class HabitRec(NextPlaceModel):
    uses_target_time = True
    cell: Tensor

    class Settings(Schema):
        embedding_size: PositiveInt
        hidden_size: PositiveInt
        dropout_prob: Rate
        recent_checkins: PositiveInt

    def __init__(self, config: Config, dataset: TrainView) -> None:
        super().__init__(config, dataset)
        settings, timed = self.Settings.of(config), config["target_time"]
        size, hidden, self.recent = settings.embedding_size, settings.hidden_size, settings.recent_checkins
        self.keep(cell=(self.position / _CELL_KM).floor().long().unique(dim=0, return_inverse=True)[1] % CELLS)
        self.habits, self.crowd = Habits(timed), Crowd(dataset)
        self.place_embedding = self.embedding(self.n_items, size, 0.0)
        # The category, slot and weekday of a check-in; the slot, weekday and wait of the target.
        rows = {"category": self.n_categories, "slot": SLOTS, "weekday": 7}
        rows |= {"target_slot": SLOTS, "target_weekday": 7, "wait": GAP_BUCKETS} if timed else {}
        self.tables = nn.ParameterDict({name: torch.randn(count, size) * 0.1 for name, count in rows.items()})
        self.dropout = nn.Dropout(settings.dropout_prob)
        inputs = self.recent * (size + 2) + size + TENDENCIES + 2 + timed
        self.state = nn.Sequential(nn.Linear(inputs, hidden), nn.ReLU())
        self.revisit = RevisitHead(self.habits.width + _POOLED_FEATURES, hidden, self.n_categories)
        self.new_place = NewPlaceHead(hidden, size)

    def stride(self, targets: Tensor) -> Tensor:
        """Each row repeats its user's whole history, so a long one comes in a fixed number of rows."""
        return (targets // _ROWS_PER_USER).clamp(min=_MIN_STRIDE)

    def scores(self, histories: Histories) -> Tensor:
        """Probabilities."""
        state, known, revisit, gate = self._revisits(histories)
        everyone, places = (torch.arange(size, device=gate.device) for size in (len(histories), self.n_items))
        new = (
            self._new_places(histories, state, known, everyone, places).index_fill_(1, places[:1], 2 * NEVER).softmax(1)
        )
        visited = segment_sum(torch.ones_like(known.target), known.target, len(histories))
        leaves = (-gate).sigmoid() * (visited < self.n_items - 1)
        returns = revisit.exp() * take(1 - leaves, known.target)
        return (new * leaves[:, None]).index_put_((known.target, known.place), returns)

    def calculate_loss(self, interaction: Interaction) -> Tensor:
        """The negative log-likelihood. Only a target that is new to its user involves the new-place head."""
        histories, place = Histories.of(interaction), interaction[PLACE]
        state, known, revisit, gate = self._revisits(histories)
        hit = (known.place == take(place, known.target)).float()
        returned = segment_sum(hit, known.target, len(place))
        loss = F.binary_cross_entropy_with_logits(gate, returned, reduction="sum") - revisit @ hit
        if len(new := (returned == 0).nonzero()[:, 0]):
            place = take(place, new)
            candidates, correction = sample_candidates(place, self.n_items, self.softmax_samples)
            logits = self._new_places(histories, state, known, new, candidates) + correction
            loss = loss + F.cross_entropy(logits, torch.searchsorted(candidates, place), reduction="sum")
        return loss / len(histories)

    def _embed(self, place: Tensor) -> Tensor:
        return self.place_embedding(place) + take(self.tables["category"], take(self.category, place))

    def _state(self, histories: Histories, known: Known) -> Tensor:
        count, begin = len(histories), histories.begin[:, None]
        wanted = histories.end[:, None] - torch.arange(self.recent, 0, -1, device=begin.device)
        recent, before = (torch.maximum(wanted - steps, begin).flatten() for steps in (0, 1))
        place = take(histories.place, recent)
        embedded = self._embed(place) + take(self.tables["slot"], slot(take(histories.local_time, recent)))
        gap = log_hours(take(histories.time, recent) - take(histories.time, before))
        km = distance_km(self.position, place, take(histories.place, before)).log1p()
        checkins = torch.column_stack([self.dropout(embedded), gap, km]) * (wanted >= begin).view(-1, 1)

        when = take(self.tables["weekday"], weekday(take(histories.local_time, histories.latest)))
        places = segment_sum(torch.ones_like(known.target), known.target, count)
        facts = [(histories.end - histories.begin).log() / 4, places.log() / 3]
        if histories.target_time is not None and histories.target_local_time is not None:
            wait, asked = histories.target_time - take(histories.time, histories.latest), histories.target_local_time
            for name, row in {
                "target_slot": slot(asked),
                "target_weekday": weekday(asked),
                "wait": gap_bucket(wait),
            }.items():
                when = when + take(self.tables[name], row)
            facts.append(log_hours(wait))
        return self.state(torch.column_stack([checkins.view(count, -1), self.dropout(when), known.tendencies, *facts]))

    def _revisits(self, histories: Histories) -> tuple[Tensor, Known, Tensor, Tensor]:
        """The state, the known places, log P_revisit of each, and the gate's logit."""
        known = self.habits(histories, self.category, self.cell)
        state = self._state(histories, known)
        target, place = take(known.target, known.shortlist), take(known.place, known.shortlist)
        user, here = take(histories.user, target), take(take(histories.place, histories.latest), target)
        # Counts of a place are the same for all of a row's targets, so they are looked up once per check-in.
        owner, checkin = take(histories.row_user, histories.row), take(histories.visits.checkin, known.shortlist)
        pooled = [
            take(counts.by_others(owner, histories.place).log1p() / 3, checkin)
            for counts in (self.crowd.visits, self.crowd.visitors)
        ]
        pooled.append(self.crowd.moves.by_others(user, here * self.n_items + place).log1p())
        pooled.append((distance_km(self.position, here, place) + 0.05).log() / 2)
        features = torch.cat([known.features, torch.stack(pooled)]).T.contiguous()
        log_probability, gate = self.revisit(state, known, features, take(self.category, place))
        return state, known, log_probability, gate

    def _new_places(
        self, histories: Histories, state: Tensor, known: Known, asked: Tensor, candidates: Tensor
    ) -> Tensor:
        """The logits of the sorted `candidates` for the targets `asked`, with their visited places ruled out."""

        def positions(chosen: Tensor, like: Tensor) -> Tensor:
            return torch.full_like(like, -1).scatter_(0, chosen, torch.arange(len(chosen), device=chosen.device))

        row, column = (
            take(positions(asked, histories.end), known.target),
            take(positions(candidates, self.category), known.place),
        )
        keep = (take(row, known.shortlist) >= 0).nonzero()[:, 0]
        pair, here = take(known.shortlist, keep), take(histories.place, take(histories.latest, asked))
        askers = Askers(
            take(histories.user, asked), here, take(row, pair), take(known.place, pair), take(known.presence, keep)
        )
        chunks = signals(askers, candidates, self.crowd, self.position, self.category, self.n_categories)
        logits = self.new_place(take(state, asked), chunks, self._embed(candidates))
        visited = (row >= 0) & (column >= 0)
        return logits.index_put_((row * visited, column * visited), visited * NEVER, accumulate=True)

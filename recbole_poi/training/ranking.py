"""RecBole's `Collector` and `Evaluator`, over one rank per target."""

from types import MethodType
from typing import Any

import torch
from recbole.config import Config
from recbole.evaluator import Collector, Evaluator
from recbole.evaluator.collector import DataStruct
from torch import Tensor

from recbole_poi.batches.eval_loader import Answers
from recbole_poi.compat import OLD_NUMPY, rebound
from recbole_poi.data.ragged import segment_sum
from recbole_poi.errors import InputError
from recbole_poi.settings.schema import metric_names

Metrics = dict[str, float]
Ranks = dict[str, Tensor]


def check_scores(scores: Tensor, model: str) -> None:
    """Stop at a NaN in any place's score, which would otherwise rank first."""
    if scores[:, 1:].amax().isnan():
        raise InputError(f"{model} gave a NaN score, so it has no ranking. Lower --learning_rate.")


class RankCollector(Collector):
    """Keeps each target's rank among all candidates, and among those that its user has not visited."""

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self.ranks: Ranks = {}  # of the last evaluation
        self.list_length = 0  # of each target's best places, to keep as `list`
        self._filled = 0

    def start(self, targets: int) -> None:
        """Make room for all results now. Small tensors kept from each batch would pin its freed scores in the heap."""
        shapes: dict[str, tuple[int, ...]] = dict.fromkeys(("rank", "candidates", "new_rank", "new_candidates"), ())
        if self.register.need("rec.items"):
            shapes |= dict.fromkeys(("items", "new_items"), (max(self.topk),))
        if self.list_length:
            shapes["list"] = (self.list_length,)
        self.ranks = {
            name: torch.zeros(targets, *shape, dtype=torch.long, device=self.device) for name, shape in shapes.items()
        }
        self.ranks["revisit"] = torch.zeros(targets, dtype=torch.bool, device=self.device)
        self._filled = 0

    def eval_batch_collect(self, scores: Tensor, answers: Answers, *_: Any) -> None:
        """A tie counts against the target. Shape of `scores`: [targets, places + 1]."""
        check_scores(scores, self.config["model"])
        place, target, visited = (part.to(scores.device) for part in (answers.place, *answers.visited))
        place = place[:, None]
        ranked = torch.ones(1, scores.shape[1], dtype=torch.bool, device=scores.device)
        ranked[:, 0] = False
        if answers.negatives is not None:
            chosen = torch.cat([place, answers.negatives.to(scores.device)], 1)
            ranked = torch.zeros_like(scores, dtype=torch.bool).scatter_(1, chosen, True)
        ahead = (scores >= scores.gather(1, place)) & ranked

        def among_visited(flags: Tensor) -> Tensor:
            return segment_sum(flags.long(), target, len(scores))

        found = {"rank": ahead.sum(1, dtype=torch.int32).long(), "candidates": ranked.sum(1).expand(len(scores))}
        found["revisit"] = among_visited(visited == place[target, 0]) > 0
        found["new_rank"] = found["rank"] - among_visited(ahead[target, visited])
        found["new_candidates"] = found["candidates"] - among_visited(ranked.expand_as(scores)[target, visited])
        if self.register.need("rec.items"):
            listed, top = scores.masked_fill(~ranked, -torch.inf), max(self.topk)
            found["items"] = listed.topk(top).indices
            listed[target, visited] = -torch.inf
            found["new_items"] = listed.topk(top).indices
        if self.list_length:
            found["list"] = _best_places(scores, place, found["rank"], self.list_length)
        for name, part in found.items():
            self.ranks[name][self._filled : self._filled + len(part)] = part
        self._filled += len(scores)

    def get_data_struct(self) -> DataStruct:
        self.ranks = {name: column.cpu() for name, column in self.ranks.items()}
        self.data_struct.set("ranks", self.ranks)
        return self.data_struct


def _best_places(scores: Tensor, target: Tensor, rank: Tensor, length: int) -> Tensor:
    """[targets, length]. The target stands at its `rank`, so that a tie counts against it here too."""
    best = scores[:, 1:].topk(min(length + 1, scores.shape[1] - 1)).indices + 1
    position = torch.arange(best.shape[1], device=best.device)
    others = best.gather(1, (best == target).long().argsort(dim=1, stable=True))  # with the target last, if it is there
    at = rank[:, None] - 1
    return others.gather(1, (position - (position > at).long())).where(position != at, target)[:, :length]


class RankEvaluator(Evaluator):
    """RecBole's metrics at every k that is asked for, our standard six, and MRR without a cut-off."""

    def __init__(self, config: Config) -> None:
        self.names = metric_names(config["metrics"], config["topk"])
        self.topk = sorted({1, 5, 10, *config["topk"]})
        metrics = list(dict.fromkeys(["recall", "ndcg", *config["metrics"]]))
        super().__init__(config.final_config_dict | {"metrics": metrics, "topk": self.topk})
        for metric in self.metric_class.values():
            if hasattr(metric, "metric_info") and "np" in metric.metric_info.__globals__:
                metric.metric_info = MethodType(rebound(metric.metric_info.__func__, np=OLD_NUMPY), metric)
            if "rec.items" in metric.metric_need:  # the lists are only as long as was asked for
                metric.topk = config["topk"]

    def evaluate(self, dataobject: DataStruct) -> Metrics:
        ranks = dataobject.get("ranks")
        rank, one = ranks["rank"][:, None], torch.ones_like(ranks["rank"])[:, None]
        dataobject.set("rec.topk", torch.cat([rank == torch.arange(1, self.topk[-1] + 1), one], 1))
        dataobject.set("rec.meanrank", torch.cat([rank, ranks["candidates"][:, None], one], 1))
        dataobject.set("rec.items", ranks.get("items"))
        table = super().evaluate(dataobject) | {"mrr": rank.double().reciprocal().mean()}
        return {name: float(table[name]) for name in self.names}

    def by_kind(self, dataobject: DataStruct) -> dict[str, Metrics | None]:
        """The tables of the revisits, and of the new places ranked among unvisited ones; None without targets."""
        ranks = dataobject.get("ranks")
        tables: dict[str, Metrics | None] = {}
        for kind, rows, prefix in (("revisit", ranks["revisit"], ""), ("new", ~ranks["revisit"], "new_")):
            part = {name: ranks[prefix + name][rows] for name in ("rank", "candidates", "items") if name in ranks}
            dataobject.set("ranks", part)
            tables[kind] = self.evaluate(dataobject) if rows.any() else None
        return tables

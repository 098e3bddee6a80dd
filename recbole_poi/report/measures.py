"""The metrics that a comparison can test and break down: those that follow from each target's rank."""

import re
from dataclasses import dataclass

from recbole_poi.errors import InputError

# With one target to a query, the first five are one metric.
_NAMES = {
    "recall": ("recall", "Recall"),
    "acc": ("recall", "Acc"),
    "accuracy": ("recall", "Acc"),
    "hit": ("recall", "Hit"),
    "hr": ("recall", "HR"),
    "ndcg": ("ndcg", "NDCG"),
    "mrr": ("mrr", "MRR"),
}


@dataclass(frozen=True)
class Measure:
    key: str  # such as recall@1
    title: str  # such as Acc@1

    @classmethod
    def of(cls, text: str, flag: str) -> Measure:
        found = re.fullmatch(r"([a-z]+)(@[1-9]\d{0,8})?", re.sub(r"\s", "", str(text)).lower())
        if not found or found[1] not in _NAMES or not (found[2] or found[1] == "mrr"):
            raise InputError(f"{flag} cannot take {text!r}. Give Recall@k or Acc@k, NDCG@k, MRR@k or MRR.")
        key, title = _NAMES[found[1]]
        return cls(key + (found[2] or ""), title + (found[2] or ""))

    @property
    def depth(self) -> float:
        """How far down a list it looks."""
        return float(self.key.partition("@")[2] or "inf")

import math
from collections import Counter
from itertools import pairwise

import pytest
from helpers import tiny

from recbole_poi.testing.probes import scores_of


def habit(model, history):
    if model != "UserMarkov":
        return Counter(history if model == "UserFrequency" else [])
    decayed = Counter()
    for age, place in enumerate(reversed(history)):
        decayed[place] += 0.96**age
    moves = Counter(to for origin, to in pairwise(history) if origin == history[-1])
    return Counter({p: weight / max(decayed.values()) + 0.5 * math.log1p(moves[p]) for p, weight in decayed.items()})


@pytest.mark.parametrize("model", ["Popular", "UserFrequency", "UserMarkov"])
def test_distinct_scores_in_the_order_of_the_definition(model):
    built, task = tiny(model)
    queries, popularity = task.queries("test"), Counter(task.log.place[task.train].tolist())
    for scores, begin, end in zip(scores_of(built, queries), queries.begin, queries.end, strict=True):
        own = habit(model, task.log.place[begin:end].tolist())
        expected = sorted(range(1, 41), key=lambda place: (-own[place], -popularity[place], task.place_ids[place - 1]))
        assert (scores.argsort(descending=True) + 1).tolist() == expected
        assert len(scores.unique()) == 40

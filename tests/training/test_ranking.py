import math

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import tiny
from recbole.evaluator import Collector, Evaluator
from scipy import stats

from recbole_poi import InputError
from recbole_poi.batches.eval_loader import Answers
from recbole_poi.compat import OLD_NUMPY
from recbole_poi.training.ranking import RankCollector, RankEvaluator
from recbole_poi.training.significance import paired_p_value

NOTHING_VISITED = (torch.tensor([], dtype=torch.long),) * 2


def test_ties_count_against_the_target_and_new_places_rank_among_the_unvisited():
    config = tiny("Popular")[0].config
    collector, evaluator = RankCollector(config), RankEvaluator(config)
    scores = torch.tensor([[9, 3, 2, 2, 1], [9, 3, 2, 2, 1], [9, 0, 0, 0, 0.0]])
    visited = torch.tensor([0, 1, 1]), torch.tensor([1, 1, 4])
    for _ in range(2):  # nothing piles up between evaluations
        collector.start(3)
        collector.eval_batch_collect(scores, Answers(torch.tensor([1, 2, 3]), visited, None))
        found = collector.get_data_struct()
    assert collector.ranks["rank"].tolist() == [1, 3, 4]
    table = evaluator.evaluate(found)
    assert (table["recall@1"], table["mrr"]) == pytest.approx((1 / 3, (1 + 1 / 3 + 1 / 4) / 3), abs=1e-12)
    assert table["ndcg@5"] == pytest.approx((1 + 1 / 2 + 1 / math.log2(5)) / 3, abs=1e-12)
    kinds = evaluator.by_kind(found)
    assert (kinds["revisit"]["mrr"], kinds["new"]["mrr"]) == (1, (1 / 2 + 1 / 4) / 2)


def test_sampled_ranks_count_only_the_targets_own_negatives():
    collector = RankCollector(tiny("Popular")[0].config)
    answers = Answers(torch.tensor([3, 3]), NOTHING_VISITED, torch.tensor([[1, 4], [1, 2]]))
    collector.start(2)
    collector.eval_batch_collect(torch.tensor([[0, 4, 3, 2, 1.0]] * 2), answers)
    assert collector.get_data_struct().get("ranks")["rank"].tolist() == [2, 3]


def test_a_nan_score_is_an_error():
    with pytest.raises(InputError, match="NaN score"):
        RankCollector(tiny("Popular")[0].config).eval_batch_collect(
            torch.tensor([[0, 1, torch.nan]]), Answers(torch.tensor([1]), NOTHING_VISITED, None)
        )


@pytest.mark.parametrize("topk", [[3], [3, 20]])
def test_without_ties_every_ranking_metric_equals_recboles(topk, monkeypatch):
    metrics = (
        "Recall,NDCG,MRR,Hit,Precision,MAP,GAUC,ItemCoverage,AveragePopularity,ShannonEntropy,GiniIndex,TailPercentage"
    )
    built, _ = tiny("Popular", metrics=metrics, topk=topk)
    scores, target, config = (
        torch.randn(50, 41).index_fill(1, torch.tensor(0), -torch.inf),
        torch.randint(1, 41, (50,)),
        built.config,
    )
    ours, theirs = RankCollector(config), Collector(config)
    for collector in (ours, theirs):
        collector.data_collect(built.loader("test"))
    ours.start(50)
    ours.eval_batch_collect(scores, Answers(target, NOTHING_VISITED, None))
    theirs.eval_batch_collect(scores, None, torch.arange(50), target)
    monkeypatch.setattr("recbole.evaluator.metrics.np", OLD_NUMPY)
    expected = dict(Evaluator(config).evaluate(theirs.get_data_struct()))
    monkeypatch.undo()
    found = RankEvaluator(config).evaluate(ours.get_data_struct())
    assert {name: found[name] for name in expected} == pytest.approx(expected)


def test_the_paired_test_takes_users_as_the_unit():
    one, other = np.random.default_rng(0).random((2, 30))
    repeated = (pd.Series(values.repeat(7)) for values in (one, other, np.arange(30)))
    assert paired_p_value(*repeated) == pytest.approx(stats.ttest_rel(one, other).pvalue)

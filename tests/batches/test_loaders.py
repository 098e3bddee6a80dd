from collections import Counter

import pytest
import torch
from helpers import histories_of, others_moves, tiny

from recbole_poi.batches.loaders import EvalLoader, TrainLoader
from recbole_poi.data.histories import Histories


@pytest.mark.parametrize("model", ["GSBPL", "S2GRec", "HabitRec", "GRU4Rec"])
def test_an_epoch_holds_each_train_target_once(model):
    batcher, task = tiny(model, train_batch_size=100)
    batches = list(TrainLoader(batcher.config, batcher.dataset, batcher.model))
    targets = task.queries("train").targets
    seen = Counter(
        pair for batch in batches for pair in zip(batch["user_id"].tolist(), batch["item_id"].tolist(), strict=True)
    )
    assert seen == Counter(zip(targets.user.tolist(), targets.place.tolist(), strict=True))
    assert {len(batch["item_id"]) for batch in batches[:-1]} == {100}


def test_a_shared_graph_serves_no_more_targets_than_its_history_or_the_stride():
    batcher, _ = tiny("GSBPL", graph_stride=8, train_batch_size=10_000)
    loader, layouts = TrainLoader(batcher.config, batcher.dataset, batcher.model), []
    for _ in range(2):
        histories = Histories.of(next(iter(loader)))
        size = histories.target_row.bincount()
        assert (size <= (histories.end - histories.begin)[size.cumsum(0) - size]).all()
        assert size.max() == 8
        layouts.append(sorted(size.tolist()))
    assert layouts[0] != layouts[1]


@pytest.mark.parametrize("model", ["GSBPL", "GRU4Rec", "FPMC"])
@pytest.mark.parametrize("distribution", ["uniform", "popularity"])
def test_negatives_differ_from_their_target(model, distribution):
    batcher, _ = tiny(
        model,
        loss_type="BPR",
        train_batch_size=100,
        train_neg_sample_args={"distribution": distribution, "sample_num": 3},
    )
    batch = next(iter(TrainLoader(batcher.config, batcher.dataset, batcher.model)))
    assert batch["neg_item_id"].numel() == 300
    assert (batch["neg_item_id"].view(len(batch["item_id"]), -1) != batch["item_id"][:, None]).all()


def test_a_batch_says_nothing_of_the_target_but_its_place():
    batcher, task = tiny("SASRec")
    assert set(batcher(task.queries("test")).columns) == {"user_id", "item_id", "item_id_list", "item_length"}
    batcher, task = tiny("GSBPL", target_time=True)
    assert histories_of(batcher, task.queries("test")).target_time is None


def test_matches_against_a_loop():
    batcher, task = tiny("UserMarkov")
    histories = histories_of(batcher, task.queries("train")[torch.arange(90)])
    context = histories.row * 3 + torch.randint(3, histories.row.shape)
    context[::5] = -1
    asked = histories.target_row * 3 + torch.randint(3, histories.end.shape)
    matches = histories.match(histories.place % 4, context, asked)
    expected = {}
    for target, (begin, end) in enumerate(zip(histories.begin, histories.end, strict=True)):
        for checkin in range(begin, end):
            if context[checkin] == asked[target]:
                key = target, int(histories.place[checkin] % 4)
                expected[key] = checkin, expected.get(key, (0, 0))[1] + 1
    found = zip(
        matches.target.tolist(), matches.checkin.tolist(), matches.count[matches.position].tolist(), strict=True
    )
    assert sorted(found) == sorted((target, *value) for (target, _), value in expected.items())


def test_pooled_counts_are_from_train_and_leave_out_the_user():
    batcher, task = tiny("Popular")
    user, origin, destination = (torch.randint(high, (300,)) for high in (25, 41, 41))
    moves = batcher.dataset.moves.by_others(user, origin * 41 + destination)
    assert moves.tolist() == [others_moves(task, *each) for each in zip(user, origin, destination, strict=True)]
    assert moves.sum() > 0
    assert sum(batcher.dataset.item_counter.values()) == task.train.sum()


@pytest.mark.parametrize("mode", ["uni20", "pop20"])
def test_each_target_has_its_own_negatives_whatever_the_model_and_seed(mode):
    drawn = []
    for model, seed in (("Popular", 1), ("GRU4Rec", 2)):
        batcher, task = tiny(model, seed=seed, eval_args={"mode": mode})
        drawn.append(EvalLoader(batcher.config, batcher.dataset, batcher.model, "test").negatives)
    assert torch.equal(*drawn)
    rows = torch.column_stack([task.queries("test").targets.place, drawn[0]]).tolist()
    assert all(len(set(row) - {0}) == 21 for row in rows)
    assert len({frozenset(row[1:]) for row in rows}) == len(rows)

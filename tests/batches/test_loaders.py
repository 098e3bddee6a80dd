from collections import Counter

import pytest
import torch
from helpers import histories_of, others_moves, tiny

from recbole_poi.batches import eval_loader, train_loader
from recbole_poi.batches.train_loader import TrainLoader
from recbole_poi.models.build import batch_size_for


@pytest.mark.parametrize("model", ["GSBPL", "S2GRec", "HabitRec", "GRU4Rec"])
def test_an_epoch_holds_each_train_target_once(model):
    built, task = tiny(model, train_batch_size=100)
    batches = list(TrainLoader(built.batcher))
    targets = task.queries("train").targets
    places = [
        batch["item_id"] if model == "GRU4Rec" else batch.labels.place[batch.labels.weight > 0] for batch in batches
    ]
    assert Counter(torch.cat(places).tolist()) == Counter(targets.place.tolist())
    assert {len(place) for place in places[:-1]} == {100}


@pytest.mark.parametrize("budget", [1, 1_000_000, 1 << 30])
def test_each_target_meets_its_own_answer_however_many_batches_are_planned_at_once(budget, monkeypatch):
    monkeypatch.setitem(train_loader._CHUNK_BYTES, "cpu", budget)
    built, task = tiny("HabitRec", train_batch_size=50)
    chunks, plan = [], built.model.planner.forward
    monkeypatch.setattr(built.model.planner, "forward", lambda *args: chunks.append(len(args[0])) or plan(*args))
    batches, queries = list(TrainLoader(built.batcher)), task.queries("train")
    found = torch.cat([torch.stack([each.plan.state.place[:, -1], each.labels.place], 1) for each in batches])
    expected = torch.stack([queries.log.place[queries.end - 1], queries.targets.place], 1)
    assert sorted(found.tolist()) == sorted(expected.tolist())
    assert all(each.labels.weight.sum() == pytest.approx(1) for each in batches)
    assert {1: max(chunks) == 50, 1_000_000: 50 < max(chunks) < 400, 1 << 30: len(chunks) == 2}[budget]


@pytest.mark.parametrize(("plans_that_fit", "made"), [(0, 9), (1.5, 8), (9, 4)])
def test_valids_plans_are_kept_within_their_budget(plans_that_fit, made, monkeypatch):
    built, _ = tiny("GSBPL", eval_batch_size=24)
    monkeypatch.setattr(eval_loader, "KEPT_BYTES", plans_that_fit * next(iter(built.loader("valid")))[0].nbytes)
    plans, plan = [], built.model.planner.forward
    monkeypatch.setattr(built.model.planner, "forward", lambda *args: plans.append(None) or plan(*args))
    loader = built.loader("valid", keep=True)
    first, second = (torch.cat([built.scores(batch) for batch, _ in loader]) for _ in range(2))
    assert torch.equal(first, second)
    assert len(plans) == made


def test_the_batch_grows_with_the_data():
    targets = [100, 20_000, 117_808, 1_200_000, 2_400_000, 24_000_000]
    assert list(map(batch_size_for, targets)) == [32, 100, 512, 1536, 2560, 4096]


def test_a_shared_graph_serves_no_more_targets_than_the_stride_and_is_cut_anew_each_epoch():
    built, _ = tiny("GSBPL", graph_stride=8, matmul_precision="highest", train_batch_size=10_000)
    loader, layouts = TrainLoader(built.batcher), []
    for _ in range(2):
        graphs = next(iter(loader)).plan.inputs.graphs
        size = graphs.target_graph.bincount()
        assert size.max() == 8
        layouts.append(sorted(size.tolist()))
    assert layouts[0] != layouts[1]


@pytest.mark.parametrize("model", ["GSBPL", "GRU4Rec", "FPMC"])
@pytest.mark.parametrize("distribution", ["uniform", "popularity"])
def test_negatives_differ_from_their_target(model, distribution):
    built, _ = tiny(
        model,
        loss_type="BPR",
        matmul_precision="highest",
        train_batch_size=100,
        train_neg_sample_args={"distribution": distribution, "sample_num": 3},
    )
    batch = next(iter(TrainLoader(built.batcher)))
    negatives, place = batch.labels.tensors()[::-2] if model == "GSBPL" else (batch["neg_item_id"], batch["item_id"])
    assert negatives.numel() == 300
    assert (negatives.view(len(place), -1) != place[:, None]).all()


def test_a_batch_says_nothing_of_the_target_but_its_place():
    built, task = tiny("SASRec")
    assert set(built.batcher.interaction(task.queries("test")).columns) == {
        "user_id",
        "item_id",
        "item_id_list",
        "item_length",
    }
    built, task = tiny("GSBPL", target_time=True)
    assert histories_of(built, task.queries("test")).target_time is None


def test_matches_against_a_loop():
    built, task = tiny("UserMarkov")
    histories = histories_of(built, task.queries("train")[torch.arange(90)])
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
    built, task = tiny("Popular")
    user, origin, destination = (torch.randint(high, (300,)) for high in (25, 41, 41))
    moves = built.view.moves.by_others(user, origin * 41 + destination)
    assert moves.tolist() == [others_moves(task, *each) for each in zip(user, origin, destination, strict=True)]
    assert moves.sum() > 0
    assert sum(built.view.item_counter.values()) == task.train.sum()


@pytest.mark.parametrize("mode", ["uni20", "pop20"])
def test_each_target_has_its_own_negatives_whatever_the_model_and_seed(mode):
    drawn = []
    for model, seed in (("Popular", 1), ("GRU4Rec", 2)):
        built, task = tiny(model, seed=seed, eval_args={"mode": mode})
        drawn.append(built.loader("test").negatives)
    assert torch.equal(*drawn)
    rows = torch.column_stack([task.queries("test").targets.place, drawn[0]]).tolist()
    assert all(len(set(row) - {0}) == 21 for row in rows)
    assert len({frozenset(row[1:]) for row in rows}) == len(rows)

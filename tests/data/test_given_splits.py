"""Splits that come with the files, and are not quite what a run needs."""

import pytest
import torch

import recbole_poi
from recbole_poi.runs.folder import RunFolder


def task_of(table, **asked):
    result = recbole_poi.run("UserMarkov", "d", source=table, **asked)
    return result, RunFolder(result.folder).task()


@pytest.mark.parametrize("protocol", ["given", "trajectory"])
def test_without_a_valid_file_valid_is_the_last_tenth_of_each_users_train_rows(town_table, protocol):
    nth = town_table.groupby("user", observed=True).cumcount()
    result, task = task_of(town_table.assign(split=(nth >= 25).map({False: "train", True: "test"})), protocol=protocol)
    assert task.split.view(20, 30).tolist() == [[0] * 22 + [1] * 3 + [2] * 5] * 20
    assert "valid is the last tenth of each user's train rows" in str(result).splitlines()[0]
    assert "time order" not in str(result)


@pytest.mark.parametrize("protocol", ["given", "trajectory"])
def test_train_queries_see_train_only_when_trails_are_split_at_random(town_table, protocol):
    trail = town_table.groupby("user", observed=True).cumcount() // 3
    split = trail.map(lambda number: {0: "test", 4: "valid", 6: "test"}.get(number, "train"))
    result, task = task_of(town_table.assign(trail_id=trail, split=split), protocol=protocol)
    queries = task.queries("train")
    assert len(queries) == result["counts"]["train"] == 20 * {"given": 20, "trajectory": 14}[protocol]
    for begin, end, user, time in zip(
        queries.begin, queries.end, queries.targets.user, queries.targets.time, strict=True
    ):
        expected = (task.train & (task.log.user == user) & (task.log.time < time)).nonzero()[:, 0]
        assert len(expected)
        assert torch.equal(queries.log.time[queries.visible[begin:end]], task.log.time[expected])
    assert "not in time order" in str(result).splitlines()[0]


@pytest.mark.parametrize("model", ["GSBPL", "S2GRec", "HabitRec", "GRU4Rec"])
def test_held_out_trails_do_not_change_the_training_loss(town_table, model):
    trail = town_table.groupby("user", observed=True).cumcount() // 3
    table = town_table.assign(trail_id=trail, split=trail.map(lambda n: {1: "test", 4: "valid"}.get(n, "train")))
    other, about = table.copy(), ["place", "latitude", "longitude", "category", "name"]
    other.loc[trail == 1, about] = table.loc[trail == 1, about].iloc[::-1].set_axis(table.index[trail == 1])
    quick = {"epochs": 1, "train_batch_size": 128, "embedding_size": 8, "use_gpu": False}
    losses = [
        recbole_poi.run(model, name, source=each, **quick)["curve"][0]["loss"]
        for name, each in (("d", table), ("e", other))
    ]
    assert losses[0] == losses[1]

"""The rivals as users meet them: by name and group, under each protocol, and with the files that we ship."""

from dataclasses import replace
from pathlib import Path

import pytest
import torch
from helpers import tiny

import recbole_poi
from recbole_poi import InputError
from recbole_poi.batches.cutting import Capacities
from recbole_poi.batches.lanes import lane_shape
from recbole_poi.batches.train_loader import TrainLoader
from recbole_poi.commands.search import read_space
from recbole_poi.fields import CATEGORY, LATITUDE, LONGITUDE
from recbole_poi.files import PROPERTIES
from recbole_poi.models import registry
from recbole_poi.models.resolve import resolve
from recbole_poi.settings.text import read_settings, read_yaml
from recbole_poi.testing.probes import loss_of, scores_of, tiny_city
from recbole_poi.training.replayable import why_not_replayable

EXAMPLE = Path(__file__).parents[3] / "docs/example/last_places.py"
SMALL = {"embedding_size": 8, "MAX_ITEM_LIST_LENGTH": 8}
SITUATIONS = {
    "trajectories without categories": {"protocol": "trajectory", "history_scope": "train_and_trajectory"},
    "a large catalogue": {"protocol": "leave_one_out", "sampled_softmax_above": 0, "softmax_samples": 8},
    "the target's time": {"protocol": "temporal", "target_time": True},
}


def assert_trains_and_scores(built, task):
    loader = TrainLoader(built.batcher)
    loader.padding = Capacities()
    batch = next(iter(loader))
    assert scores_of(built, task.queries("test")[torch.arange(5)]).std(1).min() > 0
    loss_of(built, batch).backward()
    assert all(weight.grad.to_dense().isfinite().all() for weight in built.model.parameters())
    return batch


@pytest.mark.parametrize("situation", SITUATIONS)
@pytest.mark.parametrize("model", registry.RIVALS)
def test_each_weight_gets_a_finite_gradient_in_any_situation(model, situation):
    city = tiny_city()
    if "without categories" in situation:
        city = replace(city, places=city.places.assign(**{CATEGORY: ""}))
    built, task = tiny(model, city, **SMALL, **SITUATIONS[situation])
    batch = assert_trains_and_scores(built, task)
    if situation == "a large catalogue":
        assert why_not_replayable(built.model, batch) is None


@pytest.mark.parametrize("model", registry.RIVALS)
def test_the_authors_settings_run_and_the_search_space_holds_the_defaults(model):
    defaults = resolve({"model": model})
    for name, values in read_space(PROPERTIES / f"space/{model}.hyper")["choice"].items():
        assert defaults[name] in values
    (file, *_) = sorted(PROPERTIES.glob(f"paper/{model}*.yaml"))
    assert read_settings(file).keys() <= defaults.keys()
    narrow = {"time_size": 4} if model == "STHGCN" else {}
    assert_trains_and_scores(*tiny(model, **read_settings(file) | SMALL | narrow | {"train_batch_size": 8}))


def test_a_rival_runs_without_coordinates_exactly_if_the_list_says_so(cli):
    city = tiny_city()
    city = replace(city, places=city.places.assign(**dict.fromkeys((LATITUDE, LONGITUDE), float("nan"))))
    table = recbole_poi.list_models().table.set_index("model")
    assert table.index.tolist() == list(registry.BUILT_IN)
    assert table.query("group == 'rivals' and target_time").index.tolist() == ["STRNN", "STGN", "STAN"]
    for model in registry.RIVALS:
        if table["coordinates"][model]:
            with pytest.raises(InputError, match="coordinates"):
                _ = tiny(model, city, **SMALL)[0].batcher
        else:
            assert_trains_and_scores(*tiny(model, city, **SMALL))
    status, out, _ = cli("models")
    assert status == 0
    assert ["GRU4Rec", "stock", "50", "-", "-", "yes", "-"] in map(str.split, out.splitlines())


def test_the_group_is_compared_and_each_run_recommends(town):
    found = recbole_poi.compare("Rivals,ST-RNN", epochs=1, train_batch_size=256, jobs=1, **SMALL, **town)
    assert found.summary["model"].tolist() == list(registry.RIVALS)
    assert not found.failures
    for entry in found.entries:
        recommender = recbole_poi.load(entry.folder.path, use_gpu=False)
        assert len(recommender.recommend(recommender.users[:2], top=3)) == 6


def test_the_groups_cover_every_model_once_and_the_line_ups_name_real_ones():
    groups = [name for group in ("ours", "counting", "rivals", "stock") for name in registry.members(group)]
    assert groups == list(registry.members("ALL"))
    assert len(set(groups)) == 46
    for paper in ("GSBPL", "S2GRec"):
        rows = read_yaml(PROPERTIES / f"variants/{paper}-baselines.yaml")
        assert [registry.find(label).name for label in rows] == [row["model"] for row in rows.values()]


@pytest.mark.parametrize(
    ("asked", "shape"), [((48, 16), (48, 16)), ((50, 16), (48, 16)), ((20, 16), (20, 10)), ((1, 8), (1, 1))]
)
def test_a_lane_holds_whole_blocks_within_the_cap(asked, shape):
    assert lane_shape(*asked) == shape


def test_an_epoch_has_one_lane_for_each_block_and_each_target_once():
    built, _ = tiny("LSTM", MAX_ITEM_LIST_LENGTH=12, lane_stride=4, train_batch_size=10_000, matmul_precision="highest")
    (batch,) = TrainLoader(built.batcher)
    lanes, queries = batch.plan.inputs, built.view.queries
    assert len(lanes.user) == 24 * 8  # each user has 31 train targets
    found = torch.stack([lanes.user[lanes.lane], lanes.at_latest(lanes.place), batch.labels.place], 1)
    expected = torch.stack([queries.targets.user, queries.log.place[queries.end - 1], queries.targets.place], 1)
    assert sorted(found.tolist()) == sorted(expected.tolist())


def test_too_long_a_lane_is_refused():
    with pytest.raises(InputError, match="the limit is 2,048"):
        tiny("STAN", MAX_ITEM_LIST_LENGTH=100_000)


@pytest.fixture
def own_lstm(monkeypatch):
    for name, empty in (("_registered", {}), ("_claimed", set()), ("_found", {})):
        monkeypatch.setattr(registry, name, empty)
    Path("mine.py").write_text(EXAMPLE.read_text().replace("LastPlaces", "LSTM"))
    Path("LSTM.yaml").write_text("embedding_size: 8")
    return "mine.py:LSTM"


def test_a_model_of_ones_own_may_have_a_rivals_name(own_lstm, town):
    quick = town | {"epochs": 1, "train_batch_size": 256}
    both = recbole_poi.compare([own_lstm, "LSTM"], jobs=1, **quick)
    assert both.summary["history_cap"].tolist()[0] == 2 != both.summary["history_cap"][1]
    own, rival = (entry.folder.path for entry in both.entries)
    assert recbole_poi.run("LSTM", **quick)["history_cap"] != 2
    assert recbole_poi.run(own_lstm, output=own, resume=True)["history_cap"] == 2
    assert recbole_poi.evaluate(own)["history_cap"] == 2
    with pytest.raises(InputError, match="of the built-in LSTM"):
        recbole_poi.load(rival, own_lstm)
    recbole_poi.register(registry.find(own_lstm).cls)
    assert recbole_poi.run("lstm", **quick)["history_cap"] == 2
    assert recbole_poi.evaluate(rival)["history_cap"] != 2
    registry._registered.clear()
    registry._claimed.clear()
    with pytest.raises(InputError, match=r"Give --model=FILE\.py:LSTM"):
        recbole_poi.load(own)


def test_a_folder_from_before_the_rivals_holds_the_users_model(own_lstm):
    with pytest.raises(InputError, match="a model of your own"):
        registry.of_run("LSTM", {}, None)
    assert registry.of_run("LSTM", {}, own_lstm).cls.history_cap == 2

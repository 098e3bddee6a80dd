"""YAML and atomic files as RecBole's users have them, and the batches that their models get."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import yaml
from helpers import tiny
from recbole.model.abstract_recommender import SequentialRecommender

import recbole_poi
from recbole_poi import Config, InputError, Needs, create_dataset
from recbole_poi.settings.config import RECBOLE_PROPERTIES
from recbole_poi.settings.recbole_keys import RECBOLE_KEYS
from recbole_poi.settings.schema import RunSettings

EXAMPLES = Path(__file__).parents[2] / "docs/example"
TIME_AWARE = f"{EXAMPLES / 'time_aware.py'}:TimeAware"
THEIRS = {"USER_ID_FIELD": "member", "ITEM_ID_FIELD": "venue_id", "TIME_FIELD": "ts", "field_separator": ","}
THEIRS |= {"LIST_SUFFIX": "_seq", "NEG_PREFIX": "not_", "ITEM_LIST_LENGTH_FIELD": "n"}
THEIRS |= {"load_col": {"inter": ["member", "venue_id", "ts"]}, "seq_separator": "|"}


def write_theirs(town, places_in):
    ours = Path(town["data_path"], "town", "town")
    inter, item = (pd.read_csv(ours.with_suffix(suffix), sep="\t", dtype=str) for suffix in (".inter", ".item"))
    inter.columns = ["member:token", "venue_id:token", "ts:float", "timezone_offset:float"]
    item.columns = ["venue_id:token", "lat:float", "lon:float", "venue_category_name:token_seq", "name:token"]
    Path("theirs/town").mkdir(parents=True)
    if places_in == "inter":
        inter = inter.merge(item.iloc[:, :4], "left")
    elif places_in:
        inter = inter.merge(item.iloc[:, :3], "left") if places_in == "both" else inter
        item = item.iloc[:, [0, 3]] if places_in in ("both", "categories") else item
        item.to_csv("theirs/town/town.item", index=False)
    inter.assign(**{"rating:float": 1}).to_csv("theirs/town/town.inter", index=False)
    return town | THEIRS | {"data_path": "theirs"}


@pytest.mark.parametrize(
    ("model", "places_in", "more"),
    [
        ("HabitRec", "item", {}),
        ("HabitRec", "inter", {}),
        ("GSBPL", "both", {"loss_type": "BPR", "embedding_size": 8}),
        ("GRU4RecF", "categories", {}),
        ("FPMC", None, {}),
        ("BERT4Rec", None, {}),
        ("FEARec", None, {}),
        (TIME_AWARE, None, {}),
        (f"{EXAMPLES / 'last_places.py'}:LastPlaces", None, {}),
    ],
)
def test_their_names_and_separators_give_the_same_figures(town, model, places_in, more):
    more = more | {"epochs": 1, "MAX_ITEM_LIST_LENGTH": 5}
    feature = {"selected_features": ["venue_category_name"]} if model == "GRU4RecF" else {}
    Path("theirs.yaml").write_text(yaml.safe_dump(write_theirs(town, places_in) | more | feature))
    result = recbole_poi.run(model, config_files="theirs.yaml")
    assert result["test"] == recbole_poi.run(model, **town, **more)["test"]
    assert len(recbole_poi.load(result.folder, model).recommend("u1")) == 10


def test_a_missing_column_names_its_setting(town):
    theirs = write_theirs(town, "item")
    with pytest.raises(InputError, match=r"no user_id column\. Its columns are: member, .* with USER_ID_FIELD"):
        recbole_poi.stats(**theirs | {"USER_ID_FIELD": "user_id"})
    with pytest.raises(InputError, match="Check field_separator"):
        recbole_poi.stats(**theirs | {"field_separator": "\\t"})
    with pytest.raises(InputError, match="--selected_features names 'genre'"):
        recbole_poi.run("SASRecF", **theirs, selected_features=["genre"])


def recboles_defaults():
    files = ["overall.yaml", "dataset/sample.yaml", "quick_start_config/sequential.yaml"]
    return {
        key: value for name in files for key, value in yaml.safe_load((RECBOLE_PROPERTIES / name).read_text()).items()
    }


def test_every_default_of_recboles_is_accepted_and_one_line_lists_those_without_effect(town, cli):
    defaults = recboles_defaults()
    assert defaults.keys() <= {*RunSettings.model_fields, *RECBOLE_KEYS}
    Path("all.yaml").write_text(yaml.safe_dump(defaults | town | {"protocol": None}))
    for command in (["run", "--model=Popular"], ["compare", "--models=Popular,UserMarkov"]):
        status, out, err = cli(*command, config_files="all.yaml")
        (line,) = (line for line in err.splitlines() if "had no effect" in line)
        assert (status, "leave_one_out" in out) == (0, True), err
        assert all(key in line for key in ("checkpoint_dir", "load_col", "repeatable")) and "epochs" not in line


def test_all_that_cannot_be_honoured_is_refused_in_one_message(town):
    asked = {"rm_dup_inter": "first", "normalize_all": True, "eval_args": {"order": "RO"}, "learner": "sparse_adam"}
    with pytest.raises(InputError) as refusal:
        recbole_poi.run("SASRec", **town, **asked, hiden_size=3, n_layers=0, state="INFO")
    lines = str(refusal.value).splitlines()
    assert len(lines) == 6
    assert all(any(key in line for line in lines) for key in (*asked, "Did you mean 'hidden_size'", "n_layers"))


class Reader(SequentialRecommender):
    field = "item_id_list"

    def __init__(self, config, dataset):
        super().__init__(config, dataset)
        self.layer = torch.nn.Linear(self.max_seq_length, self.n_items)

    def full_sort_predict(self, interaction):
        return self.layer(interaction[self.field])

    def calculate_loss(self, interaction):
        return self.full_sort_predict(interaction).sum()


def test_the_lists_are_the_historys_and_exact():
    built, task = tiny(Reader, MAX_ITEM_LIST_LENGTH=6)
    queries = task.queries("train")[torch.tensor([2, 50])]
    batch, rows = built.batcher.interaction(queries), task.city.checkins.query("split == 'train'")
    rows = rows.merge(task.city.places, "left").assign(
        category=lambda t: built.view.token2id("category", [*t.category])
    )
    for name in ("timestamp", "timezone_offset", "latitude", "longitude", "category"):
        end = int(queries.end[1])
        assert batch[f"{name}_list"].tolist() == [[*rows[name][:3], 0, 0, 0], [*rows[name][end - 6 : end]]]
        assert name not in batch
    assert float(np.float32(rows["timestamp"][1])) != float(batch["timestamp_list"][0, 1])


def test_the_targets_time_needs_both_the_setting_and_the_wish():
    asking = type("AskingReader", (Reader,), {"needs": Needs(target_time=True)})
    for model, setting in ((Reader, True), (asking, False), (asking, True)):
        built, task = tiny(model, target_time=setting)
        batch = built.batcher.interaction(task.queries("test"))
        assert ("timestamp" in batch) == (model is asking and setting)
    assert torch.equal(batch["timestamp"], task.queries("test").targets.time)


@pytest.mark.parametrize(
    ("field", "words"),
    [
        ("timestamp", "That is the target's"),
        ("category", "The history's is 'category_list'"),
        ("rating_list", "Its batches have: user_id"),
        ("timestamp_list", "Take differences first"),
    ],
)
def test_a_model_that_reads_what_is_not_there_is_told_why(town, field, words):
    with pytest.raises(InputError, match=words):
        recbole_poi.run(type("Misreader", (Reader,), {"field": field}), **town)


def test_the_matrix_of_interactions_counts_the_train_checkins(town):
    dataset = create_dataset(Config("GRU4Rec", config_dict=town))
    expected = np.zeros((dataset.user_num, dataset.item_num))
    np.add.at(expected, (dataset.log.user.numpy(), dataset.log.place.numpy()), 1)
    assert expected.sum() == 20 * 24
    assert (dataset.inter_matrix(form="csr").toarray() == expected).all()

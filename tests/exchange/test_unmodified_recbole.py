"""RecBole without this package, in a process of its own, reads what we write."""

import json
import subprocess
import sys
from pathlib import Path

import pandas as pd

import recbole_poi

SCRIPT = """
import gc; gc.disable()
import json, numpy as np, pandas as pd
pd.Series.agg = lambda series, f: series.map(f) if f is len else f(series.array)  # as before pandas 3
np.__dict__.update(float_=np.float64, complex_=np.complex128, unicode_=np.str_)
from recbole.config import Config
from recbole.data import create_dataset
from recbole.data.dataset import Dataset
from recbole.model.sequential_recommender import FPMC, GRU4Rec

atomic = Dataset(Config(FPMC, "town", config_dict={"data_path": input(), "load_col": None}))
print(json.dumps([atomic.inter_num, atomic.user_num - 1, atomic.item_num, list(atomic.item_feat.columns)]))

data = create_dataset(Config(GRU4Rec, "out", ["out/out.yaml"], {"data_path": ".", "train_neg_sample_args": None}))
test = data.build()[2].inter_feat
tokens = data.field2id_token["item_id"]
rows = zip(test["item_id_list"].tolist(), test["item_length"].tolist(), test["item_id"].tolist())
print(json.dumps([data.item_num, [[list(tokens[seen[:length]]), tokens[place]] for seen, length, place in rows]]))
gc.freeze()
"""


def test_it_loads_the_atomic_files_and_finds_our_test_queries_in_an_export(town, town_table):
    recbole_poi.export(**town, layout="RecBole", output="out", MAX_ITEM_LIST_LENGTH=5)
    recbole_poi.export(**town, output="lines", MAX_ITEM_LIST_LENGTH=5)
    printed = subprocess.check_output([sys.executable, "-c", SCRIPT], input=town["data_path"], text=True)
    atomic, (places, rows) = map(json.loads, printed.splitlines()[-2:])
    assert places == town_table["place"].nunique() + 1
    assert atomic == [600, 20, places, ["item_id", "latitude", "longitude", "category", "name"]]
    queries = map(json.loads, Path("lines/test.jsonl").read_text(encoding="utf-8").splitlines())
    assert [seen for seen, _ in rows] == [[each["item_id"] for each in query["history"]] for query in queries]
    assert [place for _, place in rows] == pd.read_csv("out/targets.csv").query("split == 'test'")["item_id"].tolist()

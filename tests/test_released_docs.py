"""Each command and example of version 0.1.0's docs still runs, on a small `nyc`. Studies are cut short.

The class of its `extending.md` is `docs/example/last_places.py`, which the contract suite runs.
"""

import shlex
import shutil
from pathlib import Path

import pandas as pd
import pytest

import recbole_poi
from recbole_poi.conversion.synthetic import synthetic_city

PAGES = {
    "README.md": """
        run --model=GSBPL --dataset=nyc
        convert checkins.csv --dataset=mycity
        run --model=HabitRec --dataset=mycity --refit --output=runs/mine
        recommend runs/mine --user=42 --map=42.html
        compare --models=HabitRec,SASRec,UserMarkov --dataset=mycity --seeds=1,2,3
        tune --model=HabitRec --dataset=mycity
    """,
    "comparing.md": """
        compare --models=HabitRec,S2GRec,UserMarkov,SASRec --dataset=nyc --seeds=1,2,3 --output=runs/table
        compare --variants=properties/variants/GSBPL-ablations.yaml --dataset=nyc
        compare --models=GSBPL --dataset=nyc --sweep=embedding_size=25,50,100
        tune --model=HabitRec --dataset=nyc --output=runs/tuned
        tune --model=SASRec --dataset=nyc --params_file=space.txt --algo=bayes --max_evals=20
        run --config_files=runs/tuned/best.yaml
    """,
    "data.md": """
        convert checkins.csv --dataset=mycity
        convert visits.parquet places.xlsx --dataset=mycity --columns=user=member,time=seen_at --overwrite
        stats --dataset=mycity
    """,
    "extending.md": """
        run --model=last_places.py:LastPlaces --output=runs/mine
        compare --models=last_places.py:LastPlaces,UserMarkov
        recommend runs/mine --model=last_places.py:LastPlaces --user=u1
    """,
    "runs.md and recommending.md": """
        run --model=HabitRec --dataset=nyc --output=runs/habit --refit
        run --resume --output=runs/habit
        evaluate runs/habit --metrics=Hit,MRR --topk=20
        recommend runs/habit --user=470 --map=470.html
        recommend runs/habit --all_users --new_only --within_km=2 --output=tonight.parquet
        recommend runs/habit --history=export.csv --json
    """,
}
SPACE = """hidden_size choice [64,128]
learning_rate loguniform -7,-4
hidden_dropout_prob uniform 0.1,0.5
n_layers quniform 1,3,1
"""


@pytest.fixture
def frame():
    table = synthetic_city(users=4, places=9, checkins=120).astype({"user": str}).replace({"u2": "42", "u3": "470"})
    table.to_csv("checkins.csv", index=False)
    table[table["user"] == "470"].to_csv("export.csv", index=False)
    table[["user", "place", "time", "offset"]].set_axis(["member", "place", "seen_at", "offset"], axis=1).to_parquet(
        "visits.parquet"
    )
    table.drop_duplicates("place").drop(columns=["user", "time", "offset"]).to_excel("places.xlsx", index=False)
    recbole_poi.convert(table, "nyc")
    return table


@pytest.mark.parametrize("page", PAGES)
def test_its_commands(cli, frame, page):
    shutil.copytree(Path(__file__).parents[1] / "docs/example", ".", dirs_exist_ok=True)
    Path("space.txt").write_text(SPACE)
    for line in PAGES[page].strip().splitlines():
        words = shlex.split(line)
        quick = {"epochs": 1} if words[0] in ("compare", "tune") else {}
        quick |= {"MAX_ITEM_LIST_LENGTH": 4} if "SASRec" in line else {}
        quick |= {"max_evals": 3} if words[0] == "tune" and "max_evals" not in line else {}
        status, _, err = cli(*words, **quick)
        assert status == 0, f"{line}\n{err}"


def test_its_python(frame):
    recbole_poi.convert(frame, "mycity", timezone="UTC")
    result = recbole_poi.run("HabitRec", "nyc", epochs=5)
    assert 0 < result["test"]["ndcg@10"] == result.table().loc[("test", "HabitRec"), "ndcg@10"]
    recommender = recbole_poi.load(result.folder)
    category = recommender.recommend("470", top=5)["category"].iloc[0]
    assert set(recommender.recommend(frame, category=category)["category"]) == {category}
    assert recommender.recommend()["user"].unique().tolist() == sorted(pd.unique(frame["user"]))

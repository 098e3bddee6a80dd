from pathlib import Path

import pandas as pd
import pytest

import recbole_poi
from recbole_poi import InputError, Needs, NextPlaceModel
from recbole_poi.models.stock import model_class

QUIET = {"protocol": "per_user", "epochs": 1, "use_gpu": False, "MAX_ITEM_LIST_LENGTH": 5}


@pytest.fixture
def bare(town_table):
    town_table.drop(columns=["latitude", "longitude"]).to_csv("bare.csv", index=False)
    return recbole_poi.convert("bare.csv", "bare")


@pytest.mark.parametrize("model", ["UserMarkov", "GRU4RecF"])
def test_models_that_need_none_give_the_same_figures(bare, town, model):
    assert "no coordinates were found" in str(bare)
    assert Path(bare.folder, "bare.item").read_text().startswith("item_id:token\tcategory:token")
    assert recbole_poi.run(model, "bare", **QUIET)["test"] == recbole_poi.run(model, **town | QUIET)["test"]


class Near(NextPlaceModel):
    def scores(self, histories):
        return -(self.position[histories.place[histories.latest], None] - self.position).norm(dim=2)


class Declaring(model_class("GRU4Rec")):
    needs = Needs(coordinates=True)


@pytest.mark.parametrize("model", ["GSBPL", "S2GRec", "HabitRec", Near, Declaring])
def test_the_others_say_that_they_need_them(bare, model):
    with pytest.raises(
        InputError, match=f"{getattr(model, '__name__', model)} needs the places' coordinates, and bare"
    ):
        recbole_poi.run(model, "bare", **QUIET)


def test_lists_are_served_and_only_distances_are_refused(bare, cli):
    folder = recbole_poi.run("UserMarkov", "bare", **QUIET).folder
    status, out, _ = cli("recommend", folder, user="u1", history="bare.csv")
    assert (status, len(out.splitlines()), "NaN" in out) == (0, 11, False)
    assert '"distance_km":null' in cli("recommend", folder, "--json", user="u1")[1]
    for flag in ({"within_km": 2}, {"map": "map.html"}):
        status, _, err = cli("recommend", folder, user="u1", **flag)
        assert (status, f"--{next(iter(flag))} needs the places' coordinates" in err) == (2, True)
    with pytest.raises(InputError, match="--bbox needs"):
        recbole_poi.convert("bare.csv", "boxed", bbox="1,2,3,4")


@pytest.mark.parametrize(("options", "utc", "offset"), [({}, 12, 0), ({"timezone": "Asia/Tokyo"}, 3, 540)])
def test_the_clock_is_as_written_or_in_the_given_zone(options, utc, offset):
    Path("a.csv").write_text("user,place,time\nu,p,2020-01-01 12:00\nu,q,2020-01-02 12:00\n")
    Path("b.csv").write_text("place,category\np,Bar\nq,Gym\n")
    folder = recbole_poi.convert(["a.csv", "b.csv"], "d", **options).folder
    first = pd.read_csv(folder / "d.inter", sep="\t").iloc[0]
    assert (first["timestamp:float"] % 86400 / 3600, first["timezone_offset:float"]) == (utc, offset)
    assert pd.read_csv(folder / "d.item", sep="\t")["category:token"].tolist() == ["Bar", "Gym"]


def test_half_of_the_coordinates_is_still_a_mistake(town_table):
    with pytest.raises(InputError, match="no column for the longitude"):
        recbole_poi.convert(town_table.drop(columns="longitude"), "d")


def test_coordinates_under_other_names_are_not_dropped_and_prices_are_not_taken_for_them(town_table):
    table = town_table.rename(columns={"latitude": "north", "longitude": "east"})
    for sources in (table, [table, table[["place", "category"]].drop_duplicates()]):
        with pytest.raises(InputError, match="--columns=latitude=NAME,longitude=NAME"):
            recbole_poi.convert(sources, "d")
    assert recbole_poi.convert(table.assign(north=12.75, east=4.5), "d").checkins == len(table)

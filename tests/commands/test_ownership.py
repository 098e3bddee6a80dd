"""We replace only what we wrote, never an input, and a kill at any moment loses nothing."""

import json
import os
import shutil
import stat
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

import pytest

import recbole_poi
from recbole_poi import InputError
from recbole_poi.ownership import MARK
from recbole_poi.runs import loading
from recbole_poi.training.trainer import POITrainer

ROOT = Path(__file__).parents[2]
EXAMPLE = f"{ROOT / 'docs/example/last_places.py'}:LastPlaces"


def contents(folder="."):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file() and path.name != ".lock"}


@contextmanager
def unchanged(folder="."):
    before = contents(folder)
    yield
    assert contents(folder) == before


class Killed(BaseException):
    pass


def kills(monkeypatch, work):
    """Do `work` again and again, killed one change of the disk later each time. A killed process tidies nothing."""
    for allowed in count():
        changes = count()

        def dying(real, allowed=allowed, changes=changes):
            def call(*args, **kwargs):
                if next(changes) >= allowed:
                    raise Killed
                return real(*args, **kwargs)

            return call

        yield "before"
        with monkeypatch.context() as patch, suppress(Killed):
            for owner, name in ((Path, "rename"), (Path, "replace"), (Path, "unlink"), (shutil, "rmtree")):
                patch.setattr(owner, name, dying(getattr(owner, name)))
            work()
            assert allowed > 10
            return
        yield "after"


@pytest.mark.parametrize("name", ["checkins.parquet", "settings.yaml", "tensorboard/mine", "run.json"])
@pytest.mark.parametrize("flags", [{}, {"resume": True}, {"overwrite": True}])
def test_a_run_never_takes_a_users_file_for_its_own(cli, town, name, flags):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text('{"mine": 1}')
    with unchanged():
        status, _, err = cli("run", **town, model="Popular", output=".", **flags)
    assert status == 2
    assert "--resume" not in err
    assert "--overwrite" not in err


def test_a_run_does_not_replace_its_own_inputs(town):
    recbole_poi.run("Popular", **town, output="run")
    with unchanged():
        for asked in (
            {"config_files": "run/settings.yaml"},
            {"source": ["run/checkins.parquet", "run/places.parquet"]},
        ):
            with pytest.raises(InputError, match="would replace an input"):
                recbole_poi.run(**asked, output="run", overwrite=True)


def test_a_models_name_is_no_input_and_its_file_is_one_wherever_it_is_named(town):
    for seed in (1, 2):
        assert recbole_poi.run("Popular", **town, seed=seed, output="Popular", overwrite=True)["seed"] == seed
    Path("lists.yaml").write_text("model: Popular/ranks.csv")
    with unchanged():
        for asked in ({"model": "Popular/ranks.csv"}, {"config_files": "lists.yaml"}):
            with pytest.raises(InputError, match="would replace an input"):
                recbole_poi.run(**town, **asked, output="Popular", overwrite=True)


def study(command, town, **more):
    Path("space").write_text("embedding_size choice [2]\n")
    if command == "compare":
        return recbole_poi.compare("Popular", **town, output="out", **more)
    return recbole_poi.tune(EXAMPLE, **town, params_file="space", epochs=1, output="out", **more)


@pytest.mark.parametrize(("command", "name"), [("compare", "comparison.tex"), ("tune", "best.yaml")])
def test_a_study_replaces_its_own_reports_and_no_others(town, command, name):
    recbole_poi.run("Popular", **town, output="out/runs/Popular-town-20240101-120000")
    (path := Path("out", name)).write_text("mine")
    with unchanged("out"), pytest.raises(InputError, match=f"{name} would be lost"):
        study(command, town, overwrite=True)
    path.unlink()
    study(command, town)
    study(command, town)
    path.write_text(path.read_text() + "% polished by hand")
    with unchanged("out"), pytest.raises(InputError, match=f"{name} would be lost"):
        study(command, town)


@pytest.mark.parametrize("command", ["compare", "tune"])
def test_a_study_of_format_1_is_known_without_a_mark(town, command):
    study(command, town)
    for name in (MARK, "paper.tex", "breakdown.csv", "breakdown.pdf"):  # which it did not have
        Path("out", name).unlink(missing_ok=True)
    shutil.rmtree("out/runs")
    shutil.copytree(ROOT / "tests/stored/run_v1/GSBPL", "out/runs/GSBPL-village-2020-0123456789")
    study(command, town)
    assert len(list(Path("out/runs").iterdir())) == 2


def test_tune_does_not_replace_its_config_file(town):
    study("tune", town)
    with pytest.raises(InputError, match=r"best\.yaml would replace an input"):
        study("tune", town, config_files="out/best.yaml")


@pytest.mark.parametrize("name", ["cache/mine", "proj.inter", "source.json"])
def test_convert_does_not_take_a_users_folder(town_table, name):
    (path := Path("proj", name)).parent.mkdir(parents=True)
    path.write_text("{}")
    with unchanged(), pytest.raises(InputError, match="proj would be lost"):
        recbole_poi.convert(town_table, "proj", ".", overwrite=True)


def test_convert_empties_only_its_own_cache_and_never_replaces_its_source(town_table):
    recbole_poi.convert(town_table, "d", ".")
    Path("d/cache").mkdir()
    for name in ("node2vec-0.npz", "mine"):
        Path("d/cache", name).touch()
    with unchanged():
        with pytest.raises(InputError, match="mine would be lost"):
            recbole_poi.convert(town_table, "d", ".", overwrite=True)
        with pytest.raises(InputError, match="would replace an input"):
            recbole_poi.convert("d/d.inter", "d", ".", overwrite=True)
    Path("d/cache/mine").unlink()
    recbole_poi.convert(town_table, "d", ".", overwrite=True)
    assert not Path("d/cache").exists()


def test_recommend_replaces_no_input(cli, town_table):
    Path("exports").mkdir()
    for name in ("all.csv", "exports/today.csv"):
        town_table.to_csv(name, index=False)
    Path("closed.csv").write_text("p1\n")
    recbole_poi.run("Popular", "d", source="all.csv", output="run")
    Path("moved.csv").write_bytes(Path("all.csv").read_bytes())
    town_table.head(9).to_csv("all.csv", index=False)
    Path("link.csv").symlink_to("closed.csv")
    for output in ("exports/today.csv", "closed.csv", "link.csv", "all.csv", "moved.csv", "run/ranks.csv"):
        with unchanged():
            status, _, err = cli("recommend", "run", history="exports", exclude="closed.csv", output=output)
        assert (status, "would replace an input" in err) == (2, True)


def test_the_old_run_serves_until_the_new_one_is_whole(town, monkeypatch):
    recbole_poi.run("Popular", **town, output="run", refit=True)

    def interrupted(*args):
        assert recbole_poi.load("run").config["model"] == "Popular"
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(POITrainer, "step", interrupted)
        recbole_poi.run("HabitRec", **town, epochs=1, output="run", overwrite=True)
    assert recbole_poi.load("run").config["model"] == "Popular"
    assert recbole_poi.run(output="run", resume=True)["model"] == "HabitRec"
    assert recbole_poi.load("run").config["model"] == "HabitRec"
    assert {path.name for path in Path("run").iterdir()} - {".lock"} == {
        *json.loads(Path("run/run.json").read_text())["files"],
        *("run.json", "run.log", "tensorboard"),
    }
    assert not Path("run/refit_weights.npz").exists()


def test_a_kill_at_any_moment_of_overwriting_leaves_a_run_that_loads(town, monkeypatch):
    recbole_poi.run("Popular", **town, output="old", refit=True)
    found = set()
    for moment in kills(monkeypatch, lambda: recbole_poi.run("UserFrequency", **town, output="run", overwrite=True)):
        if moment == "before":
            shutil.rmtree("run", ignore_errors=True)
            shutil.copytree("old", "run")
        else:
            found.add(recbole_poi.load("run").config["model"])
    assert found == {"Popular", "UserFrequency"}


def test_loading_during_a_replacement_gives_one_whole_run(town, monkeypatch):
    recbole_poi.run("Popular", **town, output="run")
    find = loading.RunFolder.task

    def replaced_meanwhile(folder):
        monkeypatch.undo()
        recbole_poi.run("HabitRec", **town, epochs=1, output=folder.path, overwrite=True)
        return find(folder)

    folder = Path("run").resolve()
    monkeypatch.setattr(loading.RunFolder, "task", replaced_meanwhile)
    assert recbole_poi.load(folder).config["model"] == "HabitRec"


def test_a_kill_at_any_moment_of_converting_leaves_a_whole_data_set_behind_its_link(town_table, monkeypatch):
    recbole_poi.convert(town_table, "d", "old")
    Path("data").mkdir()
    Path("data/d").symlink_to(Path("disk").resolve())
    fewer, found = town_table.head(100).assign(place=lambda table: "new" + table["place"].astype(str)), set()
    for moment in kills(monkeypatch, lambda: recbole_poi.convert(fewer, "d", "data", overwrite=True)):
        if moment == "before":
            shutil.rmtree("disk", ignore_errors=True)
            shutil.copytree("old/d", "disk")
        else:
            found.add(recbole_poi.stats("d", data_path="data").counts["checkins"].iloc[0])
    assert found == {600, 100}
    assert Path("data/d").is_symlink()
    assert {path.name for path in Path("disk").iterdir()} == {"d.inter", "d.item", "source.json"}


@pytest.mark.skipif(os.name != "posix", reason="needs file modes")
def test_histories_are_for_their_owner_alone(cli, town_table):
    before = os.umask(0o022)
    try:
        Path("shared").mkdir()
        folders = [
            recbole_poi.run("HabitRec", "d", source=town_table, epochs=1, output=at).folder for at in (None, "shared")
        ]
        cli("recommend", folders[0], user="u1", map="map.html", output="lists.csv")
    finally:
        os.umask(before)
    made = [folders[0], Path("dataset_atomic/d"), Path("map.html"), Path("lists.csv")]
    made += [path for folder in (*folders, made[1]) for path in folder.rglob("*")]
    assert [path for path in made if stat.S_IMODE(path.stat().st_mode) & 0o077] == []
    assert stat.S_IMODE(Path("shared").stat().st_mode) == 0o755

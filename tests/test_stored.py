"""What each release has stored still opens, and gives the scores that it gave."""

import json
import shutil
import zipfile
from pathlib import Path

import pytest
from stored.make import answers

import recbole_poi

STORED = Path(__file__).with_name("stored")
RELEASES = sorted(STORED.glob("*.zip"))
RUNS = [(path, run) for path in RELEASES for run in json.loads(zipfile.Path(path, "scores.json").read_text())]


def read(path):
    return json.loads(Path(path).read_text())


def assert_its_figures(folder):
    kept, found = read(f"{folder}/result.json"), recbole_poi.evaluate(folder, use_gpu=False)
    for table in ("valid", "test", "test_new"):
        assert found[table] == pytest.approx(kept[table])


def test_this_version_has_a_sample():
    assert STORED / f"{recbole_poi.__version__}.zip" in RELEASES


@pytest.mark.parametrize(("release", "run"), RUNS, ids=lambda value: getattr(value, "stem", value))
def test_a_run_gives_its_figures_and_scores(release, run):
    shutil.unpack_archive(release)
    shutil.rmtree("atomic")
    assert answers(f"runs/{run}") == pytest.approx(read("scores.json")[run], abs=1e-5)
    if run != "updated":  # its figures were measured with a user who is now forgotten
        assert_its_figures(f"runs/{run}")


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.stem)
def test_a_data_set_gives_the_same_targets_and_listed_places(release):
    shutil.unpack_archive(release)
    result = recbole_poi.run("UserMarkov", "village", data_path="atomic")
    assert (result.folder / "ranks.csv").read_text() == Path("runs/UserMarkov/ranks.csv").read_text()
    assert answers(result.folder) == read("scores.json")["UserMarkov"]
    assert "soon" in answers(result.folder)


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.stem)
def test_a_store_and_a_run_keep_their_checkins_and_forgotten_users(release):
    shutil.unpack_archive(release)
    recbole_poi.update("runs/HabitRec", "store.sqlite")
    for run in ("HabitRec", "updated"):
        served = recbole_poi.load(f"runs/{run}")
        assert served.recommend("u1", top=100).set_index("place").loc["kiosk", "visited_before"]
        assert served.observe([{"user": "u2", "place": "kiosk", "time": "2025-02-01T12:00"}]).forgotten == 1


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.stem)
def test_a_file_of_predictions_names_the_same_targets_and_its_run_is_ours_to_replace(release):
    shutil.unpack_archive(release)
    kept, ranks = read("predicted/result.json"), Path("predicted/ranks.csv").read_text()
    result = recbole_poi.run("lists.csv", "village", data_path="atomic", output="predicted", overwrite=True)
    assert result["test"] == pytest.approx(kept["test"])
    assert Path("predicted/ranks.csv").read_text() == ranks


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.stem)
def test_an_unfinished_run_resumes_with_its_own_settings_and_data(release):
    shutil.unpack_archive(release)
    shutil.rmtree("atomic")
    assert not Path("unfinished/result.json").exists()
    result = recbole_poi.run(output="unfinished", resume=True)
    assert [point["epoch"] for point in result["curve"]] == [1, 2, 3]
    assert result["fingerprint"] == read("runs/HabitRec/result.json")["fingerprint"]
    assert recbole_poi.load("unfinished").config["embedding_size"] == 4

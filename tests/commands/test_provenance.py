"""A result belongs to the code and the data that made it."""

import importlib
import shutil
import sys
from pathlib import Path

import pytest

import recbole_poi
from recbole_poi import InputError
from recbole_poi.models import registry
from recbole_poi.models.provenance import loaded_code_hash
from recbole_poi.training.trainer import POITrainer

COUNTING = """
from recbole_poi.models.counting import Popular
{imports}
class Net(Popular):
    def scores(self, histories):
        return {sign} * super().scores(histories)
"""
EXAMPLE = Path(__file__).parents[2] / "docs/example"


def write(path, sign="+1", imports=""):
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_text(COUNTING.format(sign=sign, imports=imports))


def mrr(models, town):
    return recbole_poi.compare(models, **town, output="out").summary["test mrr"].tolist()


@pytest.fixture
def popular(town):
    return recbole_poi.run("Popular", **town)["test"]["mrr"]


def test_an_edit_within_one_process_gives_a_new_run(town, popular):
    write("m.py")
    assert mrr("m.py:Net", town) == [popular]
    write("m.py", "-1")
    assert mrr("m.py:Net", town)[0] < popular
    write("m.py")
    assert mrr("m.py:Net", town) == [popular]
    assert len(list(Path("out/runs").iterdir())) == 2


def test_an_edit_to_an_imported_module_gives_a_new_run(town, popular, monkeypatch):
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    Path("own_parts").mkdir()
    Path("own_parts/__init__.py").write_text("from .deep import SIGN\n")
    Path("own_parts/deep.py").write_text("SIGN = +1\n")
    write("m.py", "own_parts.SIGN", "import own_parts")
    assert mrr("m.py:Net", town) == [popular]
    Path("own_parts/deep.py").write_text("SIGN = -1\n")
    assert mrr("m.py:Net", town)[0] < popular


def test_a_module_that_was_edited_after_its_import_is_not_credited_with_the_edit(monkeypatch):
    monkeypatch.syspath_prepend(Path.cwd())
    Path("own_sign.py").write_text("SIGN = 1\n")
    write("m.py", "own_sign.SIGN", "import own_sign")
    module = importlib.import_module("own_sign")
    Path("own_sign.py").write_text("SIGN = -1\n")
    stale = registry.find("m.py:Net")
    importlib.reload(module)
    recbole_poi.register(stale.cls)
    assert registry.find("Net").code != stale.code


def test_a_class_that_is_defined_again_in_a_notebook_gives_a_new_run(town, popular):
    found = []
    for sign in ("+1", "-1"):
        exec(COUNTING.format(sign=sign, imports=""), cell := {"__name__": "a_notebook"})
        recbole_poi.register(cell["Net"])
        found += mrr("Net", town)
    assert found[0] == popular > found[1]


@pytest.mark.parametrize(
    "edits", [("x[:3]", "x[:5]"), ("x[1:]", "x[:1]"), ("x[:, ::2]", "x[:, ::3]"), ("x + 1", "x + 2")]
)
def test_an_edited_constant_is_other_code(edits):
    hashes = set()
    for expression in (*edits, *edits):
        exec(f"class Net:\n    def forward(self, x): return {expression}", cell := {"__name__": "a_notebook"})
        hashes.add(loaded_code_hash(cell["Net"]))
    assert len(hashes) == 2


def test_two_files_with_one_class_name_are_two_models(town, popular):
    write("a/m.py")
    write("b/m.py", "-1")
    summary = recbole_poi.compare("a/m.py:Net,b/m.py:Net", **town).summary
    assert summary["model"].tolist() == ["a/m.py:Net", "b/m.py:Net"]
    assert summary["test mrr"][0] == popular > summary["test mrr"][1]


def test_a_new_version_of_the_package_gives_a_new_run(town, monkeypatch):
    mrr("Popular", town)
    monkeypatch.setattr(recbole_poi, "__version__", "99.0")
    mrr("Popular", town)
    assert len(list(Path("out/runs").iterdir())) == 2


def test_a_run_with_other_ranks_or_another_run_in_its_folder_is_trained_again(town):
    def compared():
        return recbole_poi.compare("Popular,UserMarkov", **town, output="out")

    first = compared()
    one, other = (entry.folder.path for entry in first.entries)
    shutil.copy(other / "ranks.csv", one / "ranks.csv")
    assert compared().summary["p_value"][0] == first.summary["p_value"][0] < 0.05
    shutil.copytree(other, one, dirs_exist_ok=True)
    assert compared().summary["test mrr"].tolist() == first.summary["test mrr"].tolist()


@pytest.fixture
def interrupt(town, monkeypatch):
    """Leaves a run with a checkpoint."""

    def run(output, model="own/last_places.py:LastPlaces", **asked):
        shutil.copytree(EXAMPLE, "own", dirs_exist_ok=True)
        write_checkpoint = POITrainer._write_checkpoint

        def stop(self):
            write_checkpoint(self)
            raise KeyboardInterrupt

        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(POITrainer, "_write_checkpoint", stop)
            recbole_poi.run(model, **town | asked, epochs=2, output=output)
        return model

    return run


def test_another_runs_checkpoint_is_refused(interrupt):
    model = interrupt("one", seed=1)
    interrupt("other", seed=2)
    shutil.copy("other/checkpoint.npz", "one")
    with pytest.raises(InputError, match="belongs to another run"):
        recbole_poi.run(model, output="one", resume=True)


def test_resuming_after_the_models_layers_changed_is_refused(interrupt):
    model, file = interrupt("run"), Path("own/last_places.py")
    original = file.read_text()
    file.write_text(original.replace("self.output", "self.head"))
    with pytest.raises(InputError, match="started with other code of LastPlaces"):
        recbole_poi.run(model, output="run", resume=True)
    file.write_text(original)
    assert len(recbole_poi.run(model, output="run", resume=True)["curve"]) == 2


def test_a_new_version_of_the_package_resumes_from_the_start(cli, interrupt, monkeypatch):
    model = interrupt("run")
    monkeypatch.setattr(recbole_poi, "__version__", "99.0")
    status, _, err = cli("run", model=model, output="run", resume=True)
    assert (status, "trains from its start" in err, "epoch 0 training" in err) == (0, True, True)


def test_resuming_checks_the_source_and_its_options(interrupt, town_table):
    data = {"dataset": "d", "data_path": "data"}
    model = interrupt("run", source=town_table, **data)
    for asked in ({"source": town_table.head(500)}, {"since": "2024-01-05"}):
        with pytest.raises(InputError, match="another --source, or with other options"):
            recbole_poi.run(model, output="run", resume=True, **asked)
    assert recbole_poi.run(model, output="run", resume=True, source=town_table)["counts"]["checkins"] == 600


def test_resuming_a_mistyped_folder_starts_nothing():
    with pytest.raises(InputError, match="holds no run to resume"):
        recbole_poi.run(output="runs/tpyo", resume=True)
    assert list(Path().iterdir()) == []


def test_a_run_is_not_loaded_as_another_model(town):
    with pytest.raises(InputError, match="is of Popular, not of UserMarkov"):
        recbole_poi.evaluate(recbole_poi.run("Popular", **town).folder, model="UserMarkov")

import shutil
from functools import cache

import pytest

import recbole_poi


@pytest.fixture(scope="session")
def trained(town, tmp_path_factory):
    """The folder of a model's run on the town, which no test may change."""

    @cache
    def folder(model, **settings):
        asked = town | {"epochs": 1, "train_batch_size": 96} | settings
        return recbole_poi.run(model, **asked, output=tmp_path_factory.mktemp("run")).folder

    return folder


@pytest.fixture
def own_copy(trained, tmp_path):
    return lambda model, **settings: shutil.copytree(trained(model, **settings), tmp_path / "run")

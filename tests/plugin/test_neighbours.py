import sys
from pathlib import Path

import pytest

import recbole_poi

MODEL = """
import torch
from recbole_poi import NextPlaceModel
{top}

class Mine(NextPlaceModel):
    def scores(self, histories):
        {inside}
        return SIGN * torch.arange(float(self.n_items)).repeat(len(histories), 1)
"""


@pytest.mark.parametrize(
    ("top", "inside"),
    [("from my_layers import SIGN", ""), ("from .my_layers import SIGN", ""), ("", "from my_layers import SIGN")],
)
def test_each_file_finds_its_own_neighbours(town, top, inside):
    before, firsts = list(sys.path), []
    for folder, sign in (("one", 1), ("other", -1)):
        Path(folder).mkdir()
        Path(folder, "my_layers.py").write_text(f"SIGN = {sign}\n")
        Path(folder, "model.py").write_text(MODEL.format(top=top, inside=inside))
        result = recbole_poi.run(f"{folder}/model.py:Mine", **town)
        firsts.append(recbole_poi.load(result.folder).recommend("u1", min_visitors=0)["score"][0])
    assert firsts[0] > 0 > firsts[1]
    assert sys.path == before
    comparison = recbole_poi.compare(["one/model.py:Mine", "other/model.py:Mine"], **town)
    assert comparison.summary["test mrr"].nunique() == 2

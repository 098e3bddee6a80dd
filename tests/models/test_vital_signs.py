from helpers import tiny

from benchmarks.vital_signs import weakest
from recbole_poi.testing.vital_signs import GRADIENT, SPREAD, Sign, vital_signs


def test_the_weakest_parts_of_a_model_without_a_relu():
    signs = [Sign("table", SPREAD, 0.5), Sign("cell", SPREAD, 0.02), Sign("loss term 1", GRADIENT, 1)]
    assert weakest(signs) == ["0.02 (cell)", "no such part", "1 (loss term 1)"]


def test_a_relu_in_a_models_own_forward_has_a_name():
    built, _ = tiny("PLSPL", embedding_size=8, MAX_ITEM_LIST_LENGTH=8)
    assert weakest(vital_signs(built))[1].endswith("(ReLU 1 of the model)")

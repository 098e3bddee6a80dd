from benchmarks.vital_signs import weakest
from recbole_poi.testing.vital_signs import GRADIENT, SPREAD, Sign


def test_the_weakest_parts_of_a_model_without_a_relu():
    signs = [Sign("table", SPREAD, 0.5), Sign("cell", SPREAD, 0.02), Sign("loss term 1", GRADIENT, 1)]
    assert weakest(signs) == ["0.02 (cell)", "no such part", "1 (loss term 1)"]

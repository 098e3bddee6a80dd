"""The contract that every model keeps. A subclass named `Test...` runs it on one model under pytest.

class TestMyModel(ModelContract):
    model = "my_model.py:MyModel"
"""

from recbole_poi.testing.contract import ModelContract

__all__ = ["ModelContract"]

"""docs/api.md has every public name with its real signature, and the docs' examples are the tested files."""

import inspect
import re
from pathlib import Path

import pytest

import recbole_poi
from recbole_poi.serving.recommender import Recommender

DOCS = Path(__file__).parents[1] / "docs"
PAGE = (DOCS / "api.md").read_text(encoding="utf-8")
CALLS = dict(re.findall(r"^\| `([\w.]+)(\(.*?\))` \|", PAGE, re.MULTILINE))


def signature(function):
    parameters = [each.replace(annotation=each.empty) for each in inspect.signature(function).parameters.values()]
    return re.sub(r"<\w[^>]*>", "...", str(inspect.Signature([each for each in parameters if each.name != "self"])))


def test_every_public_name_is_listed():
    assert set(recbole_poi.__all__) <= {*CALLS, *re.findall(r"`(\w+)`", PAGE)}


@pytest.mark.parametrize("name", CALLS)
def test_a_listed_signature_is_the_real_one(name):
    first, *rest = name.split(".")
    value = Recommender if first == "Recommender" else getattr(recbole_poi, first)
    assert CALLS[name] == signature(getattr(value, rest[0]) if rest else value)


def test_each_class_in_the_docs_is_in_a_tested_example():
    examples = "".join(path.read_text(encoding="utf-8") for path in (DOCS / "example").glob("*.py"))
    blocks = re.findall(r"```python\n(.*?)```", (DOCS / "extending.md").read_text(encoding="utf-8"), re.DOTALL)
    models = [block for block in blocks if re.search(r"^class (?!Test)", block, re.MULTILINE)]
    assert models and all(block in examples for block in models)

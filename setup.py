"""Package layout. The metadata is in pyproject.toml."""

from setuptools import find_packages, setup

SETTINGS = ["properties", *(f"properties.{name}" for name in ("dataset", "model", "paper", "space", "variants"))]

setup(
    packages=[*find_packages(include=["recbole_poi*"]), *(f"recbole_poi.{name}" for name in SETTINGS)],
    package_dir={"recbole_poi.properties": "properties"},
    package_data={"": ["*.yaml", "*.hyper", "*.html", "py.typed"]},
)

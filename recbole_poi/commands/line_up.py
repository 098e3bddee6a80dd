"""The rows of a comparison, from `--models` or `--variants`, and the grid of `--sweep`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from recbole_poi.conversion.predictions import is_predictions
from recbole_poi.errors import InputError
from recbole_poi.files import PathLike
from recbole_poi.models import registry
from recbole_poi.models.resolve import resolve
from recbole_poi.settings.merge import Settings, listed_files, merge, shipped_or_own, user_settings
from recbole_poi.settings.text import as_list, parse_value, read_yaml
from recbole_poi.settings.tuned import ConfigFile, applied

Models = PathLike | Sequence[PathLike | type] | None
Variants = Mapping[str, Mapping[str, Any]]
Sweep = str | Sequence[str] | Mapping[str, Sequence[Any]] | None

_MOST_POINTS = 1000


@dataclass(frozen=True)
class _Layer:
    """Settings, over those of some config files."""

    settings: Settings = field(default_factory=dict)
    files: Sequence[ConfigFile] = ()

    @classmethod
    def of(cls, given: Mapping[str, Any], folder: Path) -> _Layer:
        """Files are looked for beside the file of variants first."""

        def near(file: Any) -> Any:
            return folder / file if isinstance(file, str) and (folder / file).is_file() else file

        settings = dict(given)
        files = listed_files([near(file) for file in _listed(settings.pop("config_files", None))])
        if is_predictions(str(settings.get("model"))):
            settings["model"] = near(settings["model"])
        return cls(user_settings(None, settings), list(map(ConfigFile.read, files)))

    @property
    def named(self) -> Settings:
        return merge(*(file.settings for file in self.files), self.settings)


@dataclass(frozen=True)
class Variant:
    label: str
    layer: _Layer
    by_dataset: dict[str, _Layer] = field(default_factory=dict)
    latex: str | None = None
    is_reference: bool = False

    def layers(self, dataset: str | None = None) -> list[_Layer]:
        """Those that apply on a data set, or without one all."""
        own = [layer for name, layer in self.by_dataset.items() if dataset in (None, name)]
        return [self.layer, *own]

    def model(self, dataset: str, default: Any) -> Any:
        return merge(*(layer.named for layer in self.layers(dataset))).get("model", default)

    def settings(self, dataset: str, model: Any) -> Settings:
        """Only its own key `dataset` ties a variant to a data set, and never that of a config file."""
        layers = []
        for layer in self.layers(dataset):
            for file in layer.files:
                if not file.is_for(model):
                    raise InputError(
                        f"The variant {self.label!r} is {model}, and {file.path} is for {file.settings['model']}."
                    )
            layers += [*applied(layer.files, model, dataset), layer.settings]
        for unused in {key for layer in self.layers(dataset) for key in layer.settings} - self._used(model, layers):
            raise InputError(f"The variant {self.label!r} sets {unused}, which {model} does not use.")
        return merge(*layers, {"model": model, "dataset": dataset})

    def _used(self, model: Any, layers: list[Settings]) -> set[str]:
        return set(resolve(merge(*layers, {"model": model}), warn_unused=False))


def _listed(value: Any) -> list[Any]:
    return [] if value is None else list(value) if isinstance(value, list | tuple) else [value]


def line_up(models: Models, variants: PathLike | Variants | None) -> list[Variant]:
    if bool(models and as_list(models)) == (variants is not None):
        raise InputError("Say what to compare: give one of --models=A,B,C and --variants=FILE.yaml.")
    return _of_models(models) if variants is None else _of_variants(variants)


def _of_models(models: Models) -> list[Variant]:
    found = {}
    for name in (name for each in as_list(models) for name in registry.members(each)):
        model = registry.find(name)
        found[model.cls, model.files] = model.label, name if isinstance(name, type) else str(name)
    labels = [label for label, _ in found.values()]  # two files may each have a model of one name
    return [
        Variant(label if labels.count(label) == 1 else str(name), _Layer({"model": name}))
        for label, name in found.values()
    ]


def _of_variants(variants: PathLike | Variants) -> list[Variant]:
    rows = variants if isinstance(variants, Mapping) else read_yaml(shipped_or_own(variants))
    folder = Path() if isinstance(variants, Mapping) else shipped_or_own(variants).parent
    if not (rows and _maps_to_settings(rows)):
        raise InputError(
            f"{variants} must map each label to its settings, as in `No graph: {{model: GSBPL, use_graph: False}}`."
        )
    if len(set(map(str, rows))) < len(rows):
        raise InputError("Two variants have the same label. Give each its own.")
    found = [_variant(str(label), dict(row), folder) for label, row in rows.items()]
    if sum(variant.is_reference for variant in found) > 1:
        raise InputError("Two variants have `reference: True`. Keep it on one.")
    return found


def _maps_to_settings(value: Any) -> bool:
    return isinstance(value, Mapping) and all(isinstance(row, Mapping) for row in value.values())


def _variant(label: str, row: dict[str, Any], folder: Path) -> Variant:
    by_dataset, latex, is_reference = row.pop("datasets", {}), row.pop("latex", None), row.pop("reference", False)
    if not _maps_to_settings(by_dataset) or any("dataset" in each for each in by_dataset.values()):
        raise InputError(f"In the variant {label!r}, write `datasets: {{nyc: {{learning_rate: 0.01}}}}`.")
    if not isinstance(is_reference, bool) or not (latex is None or (isinstance(latex, str) and latex.isprintable())):
        raise InputError(
            f"In the variant {label!r}, `reference` is True or False, and `latex` is a line in single quotation marks."
        )
    layers = {str(name): _Layer.of(each, folder) for name, each in by_dataset.items()}
    return Variant(label, _Layer.of(row, folder), layers, latex, is_reference)


def read_sweep(sweep: Sweep) -> dict[str, list[Any]]:
    """The values of each swept setting."""
    if isinstance(sweep, Mapping):
        pairs = list(sweep.items())
    else:
        parts = (str(each).partition("=") for each in _listed(sweep))
        pairs = [(key, parse_value(f"[{text}]")) for key, _, text in parts]
    grid, points = dict[str, list[Any]](), 1
    for key, values in pairs:
        if isinstance(values, str) or not values or key in ("model", "dataset", "seed"):
            raise InputError("--sweep takes a setting and its values, as in --sweep=embedding_size=25,50,100.")
        if key in grid:
            raise InputError(f"--sweep is given twice for {key}. Give all its values in one.")
        grid[key] = list({repr(value): value for value in values}.values())
        points *= len(grid[key])
    if points > _MOST_POINTS:
        raise InputError(
            f"These sweeps make a grid of {points:,} points, and the limit is {_MOST_POINTS:,}. Use `tune`."
        )
    return grid

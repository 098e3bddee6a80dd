"""RecBole's `Config`, `get_model` and `init_seed`."""

import logging
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from recbole.utils import init_seed as init_seed

from recbole_poi.conversion.convert import DATA_PATH
from recbole_poi.errors import InputError
from recbole_poi.models import registry
from recbole_poi.models.resolve import DEFAULT_DATASET, resolve
from recbole_poi.settings.config import POIConfig
from recbole_poi.settings.merge import ConfigFiles, Settings, user_settings
from recbole_poi.settings.schema import RunSettings

_RECBOLES_DATA_PATH = Path("dataset")

logger = logging.getLogger(__name__)


def get_model(model_name: str | type) -> type:
    """The class of one of our models, of a stock one with our mends, or of a registered one."""
    model = registry.find(model_name)
    model.check_is_no_file("built")
    return model.cls


def asked_in_script(
    model: str | type | None, dataset: str | None, config_file_list: ConfigFiles, config_dict: Mapping[str, Any] | None
) -> Settings:
    named = {key: value for key, value in {"model": model, "dataset": dataset}.items() if value is not None}
    asked = user_settings(config_file_list, {**(config_dict or {}), **named})
    name = str(asked.get("dataset", DEFAULT_DATASET))
    if not Path(DATA_PATH, name).is_dir() and any((_RECBOLES_DATA_PATH / name).glob("*.inter")):
        asked.setdefault("data_path", str(_RECBOLES_DATA_PATH))
    known = {*RunSettings.model_fields, *registry.setting_names(), "model", "dataset"}
    flags = {word[2:].partition("=")[0] for word in sys.argv[1:] if word.startswith("--") and "=" in word}
    if ignored := sorted(flags & known - asked.keys()):
        logger.warning("The command line is not read here. Put %s into config_dict.", ", ".join(ignored))
    return asked


class Config(POIConfig):
    """The settings of `run`. An assignment such as `config["epochs"] = 5` is checked, and counts."""

    def __init__(
        self,
        model: str | type | None = None,
        dataset: str | None = None,
        config_file_list: ConfigFiles = None,
        config_dict: Mapping[str, Any] | None = None,
    ) -> None:
        self._become(resolve(asked_in_script(model, dataset, config_file_list, config_dict)))

    @classmethod
    def of(cls, settings: Settings) -> Config:
        config = cls.__new__(cls)
        config._become(settings)
        return config

    def __setitem__(self, key: str, value: Any) -> None:
        is_read = key in registry.find(self.model_class).names_in_code and key not in self
        if key in self.settings or is_read:
            extras, batch_size = self._extras, self["train_batch_size"]  # which the data may have decided by now
            self._become(resolve(self.settings | {"model": self.model_class, key: value}, warn_unused=False))
            self.final_config_dict["train_batch_size"] = self["train_batch_size"] or batch_size
        else:
            extras = self._extras | {key: value}
        self._extras: Settings = extras
        self.final_config_dict.update(extras)

    def _become(self, settings: Settings) -> None:
        model = registry.resolved(settings["model"])
        model.check_is_no_file("built")
        self.__dict__ = vars(POIConfig(model.cls, settings)) | {"_extras": {}}


def checked(config: Any) -> Config:
    if not isinstance(config, Config):
        raise InputError("This is RecBole's own Config. Change its import to `from recbole_poi import Config`.")
    return config

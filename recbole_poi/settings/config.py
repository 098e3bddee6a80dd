"""Our settings as the `Config` that RecBole's classes read, without its side effects."""

from copy import deepcopy
from pathlib import Path
from typing import Any

import recbole
import torch
from recbole.config import Config
from recbole.data.transform import construct_transform
from recbole.utils import InputType

from recbole_poi.errors import InputError
from recbole_poi.settings.text import shipped_settings

RECBOLE_PROPERTIES = Path(recbole.__file__).parent / "properties"


class POIConfig(Config):
    """RecBole's `Config` over settings that are already resolved and checked."""

    def __init__(self, model_class: type, settings: dict[str, Any]) -> None:
        self.settings, values = settings, deepcopy(settings)
        values["metric_decimal_place"] = 15  # RecBole rounds scores before it selects a model by them
        values["checkpoint_dir"] = "."  # its trainer creates this folder, and we never write there
        values["valid_metric"] = values["valid_metric"].lower()
        # It refuses negatives for cross-entropy, and gives point-wise models (RepeatNet) negatives as targets.
        pairwise = getattr(model_class, "input_type", None) == InputType.PAIRWISE and "loss_type" not in values
        if not (pairwise or values.get("loss_type") in ("BPR", "sampled_CE")):
            values["train_neg_sample_args"] = None
        elif values["train_neg_sample_args"] is None:
            raise InputError("A pairwise loss needs negatives. Leave --train_neg_sample_args at its default.")
        if not hasattr(model_class, "input_type"):
            values.setdefault("loss_type", "CE")
        # The name "ml-100k" would switch its own settings on, so it is set afterwards.
        super().__init__(model_class, "checkins", config_dict=values)
        self["model"], self["dataset"] = settings["model"], settings["dataset"]
        self["data_path"] = str(Path(settings["data_path"], settings["dataset"]))
        construct_transform(self)  # it adds the field names that BERT4Rec's and SHAN's constructors read

    def compatibility_settings(self) -> None:
        """RecBole's version edits numpy for good, and crashes on numpy 2."""

    def _build_yaml_loader(self) -> None:
        """RecBole adds a rule to PyYAML's shared loader, for good and once more with each `Config`."""

    def _update_internal_config_dict(self, file: str) -> dict[str, Any]:
        """Takes in one of RecBole's own files, which it would parse again for each run."""
        self.internal_config_dict.update(found := deepcopy(shipped_settings(Path(file))))
        return found

    def _load_cmd_line(self) -> dict[str, Any]:
        """RecBole lets `sys.argv` override every other source, tuned values too."""
        return {}

    def _convert_config_dict(self, config_dict: dict[str, Any]) -> dict[str, Any]:
        """RecBole passes text through `eval`."""
        return config_dict

    def _init_device(self) -> None:
        """RecBole overwrites CUDA_VISIBLE_DEVICES, and ignores `use_gpu`."""
        device = torch.device("cpu")
        if self["use_gpu"] and self["gpu_id"] != "" and torch.cuda.is_available():
            if int(self["gpu_id"]) >= torch.cuda.device_count():
                raise InputError(f"--gpu_id={self['gpu_id']}, but there are {torch.cuda.device_count()} GPUs, from 0.")
            device = torch.device("cuda", int(self["gpu_id"]))
        self.final_config_dict.update(single_spec=True, local_rank=0, device=device, use_gpu=device.type == "cuda")

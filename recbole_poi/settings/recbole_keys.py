"""RecBole's settings that are not ours: which of them are harmless, and why the others cannot be honoured."""

import logging
from collections.abc import Mapping
from typing import Any

FOR_THE_MODEL = ("transform", "require_pow")  # which only some models read
# These concern RecBole's logs and caches, what it loads, or models of other kinds. No value changes a figure.
_ANY_VALUE = (
    *("state", "worker", "checkpoint_dir", "log_wandb", "wandb_project", "loss_decimal_place", "metric_decimal_place"),
    *("save_dataset", "dataset_save_path", "save_dataloaders", "dataloaders_save_path", "save_step"),
    *("load_col", "unload_col", "unused_col", "seq_len", "seq_separator", "filter_inter_by_user_or_item"),
    *("RATING_FIELD", "LABEL_FIELD", "POSITION_FIELD", "valid_metric_bigger", "ip", "port", "group_offset"),
    *("HEAD_ENTITY_ID_FIELD", "TAIL_ENTITY_ID_FIELD", "RELATION_ID_FIELD", "ENTITY_ID_FIELD", "kg_reverse_r"),
    *("entity_kg_num_interval", "relation_kg_num_interval", "alias_of_entity_id", "alias_of_relation_id"),
    *("neg_sampling", "training_neg_sample_num"),  # which RecBole 1.2 itself ignores
    *FOR_THE_MODEL,
)
_EXACT = "times and coordinates stay exact; scale them in the model"
_CHECKINS_ONLY = "only check-ins and places are read"
_ONE_DEVICE = "a run uses one device; `compare` and `tune` spread runs"
_BOTH_STAGES = "S3Rec runs both stages in one run; set pretrain_epochs"
# The values that say what we do anyway, besides None, and why no other is possible.
_ONE_VALUE: dict[str, tuple[tuple[Any, ...], str]] = {
    "repeatable": ((True,), "visited places are always ranked; test_new has the figures without them"),
    "enable_amp": ((False,), "use matmul_precision"),
    "enable_scaler": ((False,), "use matmul_precision"),
    "rm_dup_inter": ((False,), "revisits are targets here; `convert --merge_repeats` drops quick repeats"),
    "val_interval": (({},), "choose rows with `convert`'s --since, --until and --bbox"),
    "threshold": (({},), "check-ins have no labels"),
    "normalize_all": ((False,), _EXACT),
    "normalize_field": (([],), _EXACT),
    "numerical_features": (([],), _EXACT),
    "discretization": (({},), _EXACT),
    "additional_feat_suffix": (([],), _CHECKINS_ONLY),
    "preload_weight": (({},), _CHECKINS_ONLY),
    "alias_of_user_id": (([],), _CHECKINS_ONLY),
    "alias_of_item_id": (([],), _CHECKINS_ONLY),
    "eval_setting": ((), "write it as eval_args"),
    "nproc": ((1,), _ONE_DEVICE),
    "world_size": ((-1, 1), _ONE_DEVICE),
    "train_stage": ((), _BOTH_STAGES),
    "pre_model_path": (("",), _BOTH_STAGES),
}
RECBOLE_KEYS = frozenset((*_ANY_VALUE, *_ONE_VALUE))
# What RecBole's transforms read, on behalf of a model.
TRANSFORM_KEYS = ("transform", "mask_ratio", "ft_ratio", "eta", "gamma", "beta")

logger = logging.getLogger(__name__)


def refusal(key: str, value: Any) -> str | None:
    """Why this setting of RecBole's, which would change the figures, cannot be honoured; None if it is harmless."""
    if key in _ANY_VALUE or value is None or value in _ONE_VALUE[key][0]:
        return None
    return f"RecBole's {key}={value} cannot be honoured: {_ONE_VALUE[key][1]}."


def say_what_had_no_effect(asked: Mapping[str, Any]) -> None:
    if keys := [key for key in asked if key in RECBOLE_KEYS]:
        logger.warning("These settings of RecBole's had no effect: %s.", ", ".join(keys))

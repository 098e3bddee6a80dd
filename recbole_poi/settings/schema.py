"""The settings that every model shares. Their defaults and meanings are in `properties/overall.yaml`."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PositiveInt, field_validator, model_validator
from recbole.evaluator import metric_types
from recbole.utils import EvaluatorType

from recbole_poi.errors import unknown
from recbole_poi.fields import CATEGORY, LATITUDE, LONGITUDE, OFFSET
from recbole_poi.settings.intervals import parse_intervals
from recbole_poi.settings.text import as_list

Share = Annotated[float, Field(ge=0, le=1)]
Rate = Annotated[float, Field(ge=0, lt=1)]
Weight = Annotated[float, Field(ge=0)]
Positive = Annotated[float, Field(gt=0)]
Name = Annotated[str, Field(min_length=1)]
Lowered = BeforeValidator(lambda value: value.lower() if isinstance(value, str) else value)
# The field's papers call Recall@k with one target Acc@k.
Metric = BeforeValidator(
    lambda name: re.sub(r"^acc(uracy)?\b", "recall", name.lower()) if isinstance(name, str) else name
)
Listed = BeforeValidator(as_list)

STANDARD_METRICS = ("recall@1", "recall@5", "recall@10", "ndcg@5", "ndcg@10", "mrr")
RANKING_METRICS = [name for name, kind in metric_types.items() if kind == EvaluatorType.RANKING]


class Schema(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    @classmethod
    def of(cls, config: Any) -> Self:
        """These settings out of RecBole's config."""
        return cls(**{key: config[key] for key in cls.model_fields})


class NegativeSampling(Schema):
    distribution: Literal["uniform", "popularity"]
    sample_num: PositiveInt
    alpha: Weight
    dynamic: Literal[False] = False
    candidate_num: Literal[0] = 0


class GradientClipping(Schema):
    max_norm: Positive
    norm_type: Positive = 2


class EvalArgs(Schema):
    split: dict[str, Any] | None
    group_by: Annotated[Literal["user", "none"] | None, Lowered]
    order: str
    mode: dict[Literal["valid", "test"], Annotated[str, Field(pattern=r"^(full|(uni|pop)[1-9]\d*)$")]]

    @field_validator("mode", mode="before")
    @classmethod
    def _both_splits(cls, mode: Any) -> Any:
        if isinstance(mode, dict):
            return dict.fromkeys(("valid", "test"), next(iter(mode.values()), "full")) | mode
        return {"valid": mode, "test": mode}

    @model_validator(mode="after")
    def _is_a_protocol(self) -> EvalArgs:
        if self.order != "TO":
            raise ValueError("Only order TO is a next-place task: any other lets a model train on the future")
        if self.split is None or (self.split == {"LS": "valid_and_test"} and self.group_by == "user"):
            return self
        ratios = self.split.get("RS") if len(self.split) == 1 else None
        if not (
            isinstance(ratios, list) and len(ratios) == 3 and all(type(r) in (int, float) and r > 0 for r in ratios)
        ):
            raise ValueError(
                "A run needs train, valid and test targets: split is {RS: [train, valid, test]} with three positive "
                "ratios, or {LS: valid_and_test} grouped by user"
            )
        return self


class RunSettings(Schema):
    data_path: str
    protocol: Annotated[Literal["per_user", "temporal", "trajectory", "leave_one_out", "given"] | None, Lowered]
    history_scope: Annotated[Literal["all", "train_and_trajectory"], Lowered]
    target_time: bool
    user_inter_num_interval: str | None
    item_inter_num_interval: str | None
    benchmark_filename: Annotated[list[str], Listed, Field(min_length=3, max_length=3)] | None
    eval_args: EvalArgs
    USER_ID_FIELD: Name
    ITEM_ID_FIELD: Name
    TIME_FIELD: Name
    ITEM_LIST_LENGTH_FIELD: Name
    LIST_SUFFIX: Name
    NEG_PREFIX: Name
    field_separator: str

    seed: int = Field(ge=0, lt=2**31)
    reproducibility: bool
    use_gpu: bool
    gpu_id: str = Field(pattern=r"^\d*$", coerce_numbers_to_str=True)
    cuda_graphs: bool
    threads: int | None = Field(gt=0, le=1024)
    show_progress: bool
    refit: bool

    MAX_ITEM_LIST_LENGTH: PositiveInt
    epochs: int = Field(ge=0)
    train_batch_size: PositiveInt | None
    shuffle: bool
    matmul_precision: Literal["highest", "high", "medium"]
    learner: Annotated[Literal["adam", "adamw", "sgd", "adagrad", "rmsprop"], Lowered]
    learning_rate: Positive
    learning_rate_decay: Annotated[float, Field(gt=0, le=1)] | Annotated[Literal["linear"], Lowered]
    weight_decay: Weight
    clip_grad_norm: GradientClipping | None
    train_neg_sample_args: NegativeSampling | None
    sampled_softmax_above: int = Field(ge=0)
    softmax_samples: PositiveInt
    eval_step: PositiveInt
    stopping_step: int = Field(ge=0)

    eval_batch_size: PositiveInt
    metrics: Annotated[list[Annotated[str, Metric]], Listed, Field(min_length=1)]
    topk: Annotated[list[PositiveInt], Listed, Field(min_length=1)]
    valid_metric: Annotated[str, Metric]
    tail_ratio: Positive

    @field_validator("user_inter_num_interval", "item_inter_num_interval", mode="before")
    @classmethod
    def _interval(cls, value: Any) -> str | None:
        if value is None:
            return None
        parse_intervals(str(value))  # YAML reads a closed interval as a list
        return re.sub(r"[\s']", "", str(value))

    @field_validator("field_separator")
    @classmethod
    def _one_character(cls, text: str) -> str:
        character = text.replace("\\t", "\t")
        if len(character) != 1 or not character.isascii() or character in '"\r\n\0':
            raise ValueError("Give one character")
        return character

    @model_validator(mode="after")
    def _fields_differ(self) -> RunSettings:
        names = [self.USER_ID_FIELD, self.ITEM_ID_FIELD, self.TIME_FIELD, self.ITEM_LIST_LENGTH_FIELD]
        if len({*names, CATEGORY, LATITUDE, LONGITUDE, OFFSET}) < len(names) + 4:
            raise ValueError(f"Each of the fields {', '.join(names)} needs a name that no other field has.")
        return self

    @model_validator(mode="after")
    def _known_metrics(self) -> RunSettings:
        for metric in set(self.metrics) - set(RANKING_METRICS):
            raise unknown("ranking metric", metric, RANKING_METRICS)
        if self.valid_metric not in (computed := metric_names(self.metrics, self.topk)):
            raise unknown("valid_metric", self.valid_metric, computed, "It must be among --metrics at a --topk.")
        return self


def metric_names(metrics: list[str], topk: list[int]) -> list[str]:
    """The keys of a metric table: the standard six, then any others that were asked for."""
    asked = [name if name == "gauc" else f"{name}@{k}" for name in metrics for k in topk]
    return list(dict.fromkeys([*STANDARD_METRICS, *asked]))

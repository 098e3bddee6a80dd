"""RecBole's sequential models. Six need a subclass to give right figures in reasonable time and memory."""

from collections.abc import Callable
from importlib import import_module
from types import SimpleNamespace
from typing import Any

import pandas as pd
import torch
from recbole.config import Config
from recbole.data.interaction import Interaction
from recbole.model.loss import BPRLoss
from torch import Tensor, nn

from recbole_poi.batches.needs import Needs
from recbole_poi.batches.windows import windows
from recbole_poi.compat import rebound, subclass_with
from recbole_poi.data.train_view import TrainView
from recbole_poi.host import no_anomaly_detection
from recbole_poi.models.base import check_dataset

with no_anomaly_detection():  # importing any of them imports SINE, which turns it on for the whole process
    from recbole.model.sequential_recommender import bert4rec, fearec, repeatnet, s3rec, shan, sine

RUNNABLE = (
    *("BERT4Rec", "CORE", "Caser", "FDSA", "FEARec", "FOSSIL", "FPMC", "GCSAN", "GRU4Rec", "GRU4RecF", "HGN", "HRM"),
    *("LightSANs", "NARM", "NPE", "NextItNet", "RepeatNet", "S3Rec", "SASRec", "SASRecF", "SHAN", "SINE", "SRGNN"),
    *("STAMP", "TransRec"),
)
# The others make tensors on the host in each step, or read values there.
REPLAYABLE = (
    *("CORE", "FOSSIL", "FPMC", "GRU4Rec", "HGN", "LightSANs", "NARM", "NPE", "NextItNet", "RepeatNet", "SASRec"),
    *("SINE", "STAMP"),
)
UNSUPPORTED = {
    "DIN": "it is point-wise, and needs rows labelled as clicked or not, with user and item features",
    "DIEN": "it is point-wise, and needs labelled rows and negative histories from its own dataset class",
    "GRU4RecKG": "it needs knowledge-graph files with pretrained entity vectors",
    "KSR": "it needs knowledge-graph files with pretrained entity and relation vectors",
}
# Settings in RecBole's files that have no effect here.
IGNORED = {"RepeatNet": {"loss_type"}, "S3Rec": {"train_stage", "pre_model_path", "save_step"}}


def model_class(name: str) -> type:
    """RecBole's `get_model` imports every general model too, and fails on one of them."""
    return globals().get(name) or getattr(import_module(f"recbole.model.sequential_recommender.{name.lower()}"), name)


class BERT4Rec(bert4rec.BERT4Rec):
    """A small batch may mask nothing, and RecBole's loss is then 0/0."""

    def calculate_loss(self, interaction: Interaction) -> Tensor:
        if not interaction[self.MASK_INDEX].any():
            return 0 * self.output_bias.sum()
        return super().calculate_loss(interaction)


_QuietAttention = subclass_with(fearec.HybridAttention, "__init__", print=lambda *_: None)  # stdout is for results
_QuietBlock = subclass_with(fearec.FEABlock, "__init__", HybridAttention=_QuietAttention)
_QuietEncoder = subclass_with(fearec.FEAEncoder, "__init__", FEABlock=_QuietBlock)


class FEARec(fearec.FEARec):
    """It draws another window with the same target until it finds a different one, so it gets distinct windows."""

    def __init__(self, config: Config, dataset: TrainView) -> None:
        check_dataset(dataset)
        rows, place = windows(dataset.queries, dataset), dataset.iid_field
        columns = torch.column_stack([rows[place], rows[place + dataset.names.list_suffix]])
        repeated = pd.DataFrame(columns.numpy()).duplicated()
        distinct = {name: column[torch.tensor(~repeated.to_numpy())] for name, column in rows.interaction.items()}
        construct = rebound(fearec.FEARec.__init__, FEAEncoder=_QuietEncoder)
        construct(self, config, SimpleNamespace(num=dataset.num, inter_feat=distinct))

    def get_same_item_index(self, dataset: Any) -> dict[int, Any]:
        """RecBole's version compares every row with every other."""
        target = dataset.inter_feat[self.ITEM_ID].numpy()
        return pd.Series(target).groupby(target).indices


class _OneHot:
    """Stands for a [batch, length, places] one-hot tensor on the right of a matrix product."""

    def __init__(self, index: Tensor, device: torch.device, max_index: int) -> None:
        self.index, self.width = index, max_index

    @classmethod
    def __torch_function__(cls, function: Callable[..., Tensor], types: Any, args: Any, kwargs: Any = None) -> Tensor:
        if function not in (torch.matmul, torch.bmm):
            return NotImplemented
        weight, hot = args
        return weight.new_zeros(len(weight), 1, hot.width).scatter_add(2, hot.index[:, None], weight)


class RepeatNet(repeatnet.RepeatNet):
    """RecBole builds two one-hots of batch × length × places, only to multiply by them."""

    __init__ = rebound(
        repeatnet.RepeatNet.__init__,
        **{
            name: subclass_with(getattr(repeatnet, name), "forward", build_map=_OneHot)
            for name in ("Repeat_Recommendation_Decoder", "Explore_Recommendation_Decoder")
        },
    )


class S3Rec(s3rec.S3Rec):
    """Both stages in one run: RecBole wants two, joined by a pickled file."""

    loss_fct: nn.Module

    def __init__(self, config: Config, dataset: TrainView) -> None:
        super().__init__(config.final_config_dict | {"train_stage": "pretrain", "pre_model_path": ""}, dataset)
        self.needs = Needs(pretrain_epochs=config["pretrain_epochs"])
        finetuning = BPRLoss() if self.loss_type == "BPR" else nn.CrossEntropyLoss()
        self.stage_losses = {"pretrain": self.loss_fct, "finetune": finetuning}
        self.set_stage("finetune")

    def set_stage(self, stage: str) -> None:
        self.train_stage, self.loss_fct = stage, self.stage_losses[stage]


class SHAN(shan.SHAN):
    """RecBole trains it on windows padded on the left, and scores it on windows padded on the right."""

    def predict(self, interaction: Interaction) -> Tensor:
        return super().predict(self._as_trained(interaction))

    def full_sort_predict(self, interaction: Interaction) -> Tensor:
        return super().full_sort_predict(self._as_trained(interaction))

    def _as_trained(self, interaction: Interaction) -> Interaction:
        return Interaction(interaction.interaction | {self.ITEM_SEQ: interaction[self.INVERSE_ITEM_SEQ]})


class SINE(sine.SINE):
    """RecBole draws these weights from numpy's generator, which loading must leave alone."""

    def _init_weight(self, shape: int | tuple[int, ...]) -> nn.Parameter:
        return nn.Parameter(torch.randn(shape) * self.initializer_range)

"""Whether a training step can be replayed, found out without a GPU. A failed recording can leave CUDA unusable.

The step runs on the `meta` device, whose tensors have shapes and no values. That stops whatever reads a value on the
host. It cannot see a Python value that changes from step to step, such as `random.random()`, which replay would freeze.
"""

import traceback
from copy import deepcopy
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._python_dispatch import TorchDispatchMode

from recbole_poi.batches.batcher import Batch
from recbole_poi.training.replay import loss_terms

_META = torch.device("meta")
_COPIES = ("_to_copy", "copy_")


def why_not_replayable(model: nn.Module, batch: Batch) -> str | None:
    """What stands in the way, and where; None if nothing does."""
    try:
        twin, batch = _on_meta(model).train(), batch.to(_META)
        with _NoHostTensors():
            loss_terms(twin, batch).sum().backward()
    except Exception as error:  # whatever stops the check, the step is not known to be safe
        frames = traceback.extract_tb(error.__traceback__)
        outside = [
            frame for frame in frames if "torch" not in Path(frame.filename).parts and frame.filename != __file__
        ]
        where = f" ({Path(outside[-1].filename).name}, line {outside[-1].lineno})" if outside else ""
        return str(error).partition("\n")[0][:200] + where
    return None


def _on_meta(model: nn.Module) -> nn.Module:
    """A copy in which parameters, buffers, plain tensor attributes and `device` attributes are on `meta`."""
    twins: dict[int, Any] = {}
    for module in model.modules():
        for value in (*module.parameters(recurse=False), *module.buffers(recurse=False), *vars(module).values()):
            if isinstance(value, nn.Parameter):
                twins[id(value)] = nn.Parameter(value.detach().to(_META), value.requires_grad)
            elif isinstance(value, Tensor):
                twins[id(value)] = value.detach().to(_META)
            elif isinstance(value, torch.device):
                twins[id(value)] = _META
    return deepcopy(model, twins)


class _NoHostTensors(TorchDispatchMode):
    """Refuses a tensor that was made on the host, other than a plain number among an operator's arguments."""

    def __torch_dispatch__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = function.overloadpacket.__name__, kwargs or {}
        for argument in (*args, *kwargs.values()):
            for value in argument if isinstance(argument, list | tuple) else (argument,):
                if isinstance(value, Tensor) and not value.is_meta and (value.dim() or name in _COPIES):
                    raise RuntimeError(f"`{name}` meets a tensor that was made on the host")
        if name == "sparse_sampled_addmm":  # it can be recorded, and has no form for `meta`
            return args[0]
        try:
            return function(*args, **kwargs)
        except (RuntimeError, NotImplementedError) as error:
            raise RuntimeError(f"`{name}` needs the values of a tensor on the host: {error}") from None

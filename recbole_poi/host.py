"""State that belongs to the process that we run in. Loading leaves it alone, and training puts it back."""

import random
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import torch
from torch.overrides import TorchFunctionMode

_generators = threading.RLock()


@contextmanager
def seeded(seed: int, device: torch.device, reproducibility: bool = True) -> Iterator[None]:
    """Seed Python's, numpy's and torch's generators, which dropout and RecBole draw from, for one block at a time."""
    on_gpu, cudnn = device.type == "cuda", torch.backends.cudnn
    with _generators, torch.random.fork_rng([device] if on_gpu else []), ExitStack() as undo:
        undo.callback(random.setstate, random.getstate())
        undo.callback(np.random.set_state, np.random.get_state())
        random.seed(seed)
        np.random.seed(seed)
        torch.default_generator.manual_seed(seed)
        if on_gpu:
            with torch.cuda.device(device):
                torch.cuda.manual_seed(seed)
            undo.callback(setattr, cudnn, "benchmark", cudnn.benchmark)
            undo.callback(setattr, cudnn, "deterministic", cudnn.deterministic)
            cudnn.benchmark, cudnn.deterministic = not reproducibility, reproducibility
        yield


class ZerosForRandom(TorchFunctionMode):
    """In this thread, torch gives zeros in place of random numbers: for weights that are about to be loaded."""

    def __torch_function__(self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = getattr(function, "__name__", ""), kwargs or {}
        if name in ("normal_", "uniform_", "kaiming_uniform_"):
            weight = args[0] if args else kwargs["tensor"]
            weight.detach().zero_()
            return weight
        return (torch.zeros if name in ("rand", "randn") else function)(*args, **kwargs)


@contextmanager
def matmul_precision(precision: str) -> Iterator[None]:
    """`medium` lets a CPU that has bfloat16 multiply in it, and a GPU in TF32."""
    # Torch has a switch for each backend, and refuses to name the overall precision while one disagrees with it.
    libraries: list[Any] = [torch.backends.cuda, torch.backends.mkldnn]
    backends = [library.matmul for library in libraries]
    switches = [backend.fp32_precision for backend in backends]
    for backend in backends:
        backend.fp32_precision = "ieee"
    before = torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision(precision)
    try:
        yield
    finally:
        torch.set_float32_matmul_precision(before)
        for backend, switch in zip(backends, switches, strict=True):
            backend.fp32_precision = switch


def cpu_multiplies_in_bfloat16() -> bool:
    """Whether the precision allows that, and the CPU has the instructions."""
    library: Any = torch.backends.mkldnn
    return library.matmul.fp32_precision == "bf16" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


@contextmanager
def no_anomaly_detection() -> Iterator[None]:
    """Turn autograd's slow debugging mode off, and afterwards leave it as it was found, whoever has switched it."""
    with torch.autograd.set_detect_anomaly(False):
        yield

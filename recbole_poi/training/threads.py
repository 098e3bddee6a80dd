"""How many threads a run gets. Threads wait for each other at every operator, so small work is faster on one."""

import joblib
import torch
from recbole.config import Config

from recbole_poi.batches.needs import Needs

_NUMBERS_PER_THREAD = 1 << 19  # that a training step works out
_NUMBERS_PER_POSITION = 128  # of a window, in a typical stock model
_MOST_THREADS = 8  # and these are under twice as fast as one


def threads_for(config: Config, needs: Needs, places: int) -> int:
    """The setting `threads`, or else by a batch's scores and windows, within the cores and torch's own setting."""
    window = config["MAX_ITEM_LIST_LENGTH"] if needs.windows else 0
    numbers = config["train_batch_size"] * (places + _NUMBERS_PER_POSITION * window)
    most = min(_MOST_THREADS, torch.get_num_threads(), joblib.cpu_count())
    return config["threads"] or max(1, min(numbers // _NUMBERS_PER_THREAD, most))

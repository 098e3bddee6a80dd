import gc
from dataclasses import replace
from types import FunctionType, ModuleType

import pandas as pd
import torch
from helpers import tiny

from recbole_poi.data.task import Task
from recbole_poi.data.train_view import TrainView


def reachable(root):
    seen, waiting = {}, [root]
    while waiting:
        if id(value := waiting.pop()) not in seen and not isinstance(value, type | ModuleType | FunctionType):
            seen[id(value)] = value
            waiting += [] if type(value).__module__ == "logging" else gc.get_referents(value)
    return list(seen.values())


def test_no_held_out_checkin_can_be_reached_from_the_view():
    built, task = tiny("HabitRec")
    held = reachable(built.view)
    assert not [value for value in held if isinstance(value, Task | pd.DataFrame)]
    tensors = [value for value in held if isinstance(value, torch.Tensor)]
    assert all(tensor.untyped_storage().nbytes() != len(task.log) * tensor.element_size() for tensor in tensors)
    times = torch.cat([tensor.flatten() for tensor in tensors if tensor.dtype == torch.float64])
    assert torch.isin(task.log.time, times).tolist() == task.train.tolist()


def test_transitions_never_skip_a_held_out_checkin():
    built, task = tiny("Popular")
    checkins = task.city.checkins[:6].assign(split=["train", "train", "test", "train", "train", "valid"])
    task = Task(replace(task.city, checkins=checkins))
    view, time = TrainView(built.config, task), task.log.time.tolist()
    found = [[[time.index(each) for each in side.time.tolist()] for side in view.transitions(n)] for n in (1, 2)]
    assert found == [[[0, 3], [1, 4]], [[1], [3]]]

"""The contract that every model keeps. A subclass named `Test...` runs it on one model under pytest.

class TestMyModel(ModelContract):
    model = "my_model.py:MyModel"
"""

from dataclasses import replace
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, ClassVar
from unittest import SkipTest

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from recbole_poi.batches.loaders import Batcher, TrainLoader
from recbole_poi.conversion.atomic import City
from recbole_poi.conversion.synthetic import synthetic_city
from recbole_poi.data.log import Queries
from recbole_poi.data.prepare import Tasks
from recbole_poi.data.task import Task, split_city
from recbole_poi.fields import CATEGORY, LATITUDE, LONGITUDE, OFFSET, PLACE, SPLIT, TIME, USER
from recbole_poi.models.build import build_model, score_places
from recbole_poi.models.resolve import resolve
from recbole_poi.runs.folder import RunFolder
from recbole_poi.runs.loading import load_run
from recbole_poi.runs.model_run import ModelRun
from recbole_poi.settings.merge import Settings
from recbole_poi.training.vital_signs import Sign, vital_signs

USERS, PLACES, CHECKINS_PER_USER = 24, 40, 40


def tiny_city(planted: bool = False, seed: int = 0) -> City:
    """Random visits or, if `planted`, each user going round the same five places in order."""
    random = np.random.default_rng(seed)
    user = np.arange(USERS).repeat(CHECKINS_PER_USER)
    place = random.integers(PLACES, size=len(user))
    if planted:
        place = user % (PLACES // 5) * 5 + (np.arange(len(user)) + user) % 5
    hours = random.exponential(12, (USERS, CHECKINS_PER_USER)).cumsum(1).flatten()
    ids = np.array([f"p{index:02}" for index in range(PLACES)])
    return City(
        pd.DataFrame({USER: user.astype(str), PLACE: ids[place], TIME: 1.7e9 + (3600 * hours).round(), OFFSET: 60.0}),
        pd.DataFrame(
            {
                PLACE: ids,
                LATITUDE: 48.1 + random.uniform(0, 0.05, PLACES),
                LONGITUDE: 11.5 + random.uniform(0, 0.05, PLACES),
                CATEGORY: random.choice(["Bar", "Gym", "Park", "Shop"], PLACES),
            }
        ),
    )


def scoring(settings: Settings, task: Task) -> Batcher:
    """A batcher whose model has seeded random weights everywhere, since a weight of zero would hide a leak."""
    config, model, dataset = build_model(settings, task)
    generator = torch.Generator().manual_seed(0)
    with torch.no_grad():
        for parameter in model.parameters():
            parameter += 0.1 * torch.randn(parameter.shape, generator=generator).to(parameter.device)
    return Batcher(config, dataset, model.eval())


@torch.no_grad()
def scores_of(batcher: Batcher, queries: Queries, run: Tensor | None = None) -> Tensor:
    batch = batcher(queries, run).to(batcher.config["device"])
    return score_places(batcher.model, batch, batcher.dataset.item_num)[:, 1:].cpu()


def assert_same(one: Tensor, other: Tensor) -> None:
    torch.testing.assert_close(one, other, rtol=1e-3, atol=1e-5 * float(other.abs().max()))


@cache
def dead_parts(model: str, **settings: Any) -> list[Sign]:
    """Train a model, and look inside it. In a smaller town, a part that is dying does not get the steps to die."""
    town = synthetic_city(users=40, places=100, checkins=1500)
    with TemporaryDirectory() as scratch:
        asked = {"model": model, "dataset": "contract", "data_path": scratch, "protocol": "per_user"}
        resolved = resolve(asked | {"show_progress": False, "use_gpu": False} | settings)
        job = ModelRun(resolved, Tasks({}, town).get(resolved))
        if job.trainer.optimizer is None:
            raise SkipTest("it does not train")
        job.execute(RunFolder(Path(scratch, "run")), restart=True, test=False)
    signs = vital_signs(TrainLoader(job.trainer.config, job.trainer.dataset, job.trainer.model))
    return [sign for sign in signs if not sign.alive]


class ModelContract:
    model: ClassVar[str]
    settings: ClassVar[dict[str, Any]] = {}  # for all tests
    learning: ClassVar[dict[str, Any]] = {
        "epochs": 12,
        "train_batch_size": 64,
        "learning_rate": 0.01,
        "learning_rate_decay": 1,
        "stopping_step": 12,
    }

    def prepared(self, city: City, **more: Any) -> tuple[Settings, Task]:
        quiet = {"protocol": "per_user", "dataset": "contract", "show_progress": False, "use_gpu": False}
        settings = resolve({"model": self.model} | quiet | self.settings | more)
        return settings, Task(split_city(city, settings))

    def test_scores_ignore_the_target_the_future_and_held_out_checkins_of_others(self) -> None:
        settings, task = self.prepared(tiny_city())
        checkins, random = task.city.checkins, np.random.default_rng(1)
        for split, index in (("valid", 0), ("valid", 13), ("test", 42)):
            target = int(task.queries(split).end[index])
            own = checkins[USER] == checkins[USER][target]
            hidden = (checkins[SPLIT] != "train") & (~own | (checkins.index >= target))
            moved = hidden & ~(checkins.index == target) if settings["target_time"] else hidden
            changed = checkins.assign(
                **{PLACE: checkins[PLACE].mask(hidden, random.choice(task.place_ids.to_numpy(), len(checkins)))},
                **{TIME: checkins[TIME] + 200_000 * moved},
            )
            other = Task(replace(task.city, checkins=changed))
            before, after = (scores_of(scoring(settings, each), each.queries(split)) for each in (task, other))
            assert_same(after[index], before[index])

    def test_training_logits_ignore_every_checkin_from_the_target_on(self) -> None:
        settings, task = self.prepared(tiny_city())
        batcher = scoring(settings, task)
        for module in batcher.model.train().modules():
            module.training = not isinstance(module, torch.nn.Dropout)
        queries = task.queries("train")[torch.arange(24)]
        run = torch.arange(24) // 8
        for index in (0, 3, 8, 14, 23):
            later = torch.arange(len(task.log)) >= queries.end[index]
            log = task.log
            log = replace(log, place=torch.where(later, log.place % PLACES + 1, log.place))
            log = replace(log, time=log.time + 200_000 * later, local_time=log.local_time + 200_000 * later)
            targets = log[queries.end]
            if settings["target_time"]:
                targets = replace(queries.targets, place=targets.place)
            changed = replace(queries, log=log, targets=targets)
            assert_same(scores_of(batcher, changed, run)[index], scores_of(batcher, queries, run)[index])

    def test_scores_ignore_padding_and_the_other_rows(self) -> None:
        settings, task = self.prepared(tiny_city())
        batcher, queries = scoring(settings, task), task.queries("train")[torch.arange(100)]
        together = scores_of(batcher, queries)
        for index in (0, 1, 17, 31, 64, 99):
            assert_same(scores_of(batcher, queries[torch.tensor([index])])[0], together[index])

    def test_predict_equals_full_sort_predict(self) -> None:
        settings, task = self.prepared(tiny_city())
        batcher, queries = scoring(settings, task), task.queries("test")
        expected = scores_of(batcher, queries).gather(1, queries.targets.place[:, None] - 1)[:, 0]
        assert_same(batcher.model.predict(batcher(queries)).detach(), expected)

    def test_one_seed_gives_one_model_and_it_loads_the_same(self, tmp_path: Path) -> None:
        settings, task = self.prepared(tiny_city(), epochs=1)
        first, second, queries = ModelRun(settings, task), RunFolder(tmp_path / "second"), task.queries("test")
        first.execute(RunFolder(tmp_path / "first"), restart=True)
        ModelRun(settings, task).execute(second, restart=True)
        saved = load_run(second, self.model, {"use_gpu": False})
        assert torch.equal(
            scores_of(Batcher(saved.config, saved.dataset, saved.model), queries),
            scores_of(first.trainer.loader("test").batcher, queries),
        )

    def test_learns_a_planted_pattern(self, tmp_path: Path) -> None:
        job = ModelRun(*self.prepared(tiny_city(planted=True), **self.learning))
        if job.trainer.optimizer is None:
            raise SkipTest("it does not train")
        assert job.execute(RunFolder(tmp_path), restart=True)["test"]["recall@1"] > 0.9

    def test_stays_at_chance_on_random_visits(self, tmp_path: Path) -> None:
        wide = {"eval_args": {"split": {"RS": [5, 1, 4]}}}
        result = ModelRun(*self.prepared(tiny_city(), **self.learning | wide)).execute(
            RunFolder(tmp_path), restart=True
        )
        chance = 10 / PLACES
        assert abs(result["test"]["recall@10"] - chance) < 4 * (chance * (1 - chance) / result["counts"]["test"]) ** 0.5

    def test_no_part_is_dead_after_training_with_the_default_settings(self) -> None:
        dead = dead_parts(self.model)
        assert not dead, "\n".join(map(str, dead))

    def test_cpu_and_cuda_agree(self, tmp_path: Path) -> None:
        if not torch.cuda.is_available():
            raise SkipTest("there is no GPU")
        settings, task = self.prepared(tiny_city(), epochs=1)
        on_gpu = settings | {"use_gpu": True}
        cpu, gpu = (scores_of(scoring(each, task), task.queries("test")) for each in (settings, on_gpu))
        torch.testing.assert_close(gpu, cpu, rtol=1e-2, atol=1e-3 * float(cpu.abs().max()))
        assert ModelRun(on_gpu, task).execute(RunFolder(tmp_path), restart=True)["device"] == "cuda"

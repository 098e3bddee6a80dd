"""The tests of the contract. Each failure says in words what the model did."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, cast
from unittest import SkipTest

import numpy as np
import torch
from torch import Tensor

from recbole_poi.batches.cutting import Capacities, cut, round_up
from recbole_poi.batches.plan import Planned
from recbole_poi.batches.train_loader import TrainLoader
from recbole_poi.conversion.atomic import City
from recbole_poi.data.log import Queries
from recbole_poi.data.task import Task, split_city
from recbole_poi.fields import PLACE, SPLIT, TIME
from recbole_poi.host import seeded
from recbole_poi.models.build import BuiltModel
from recbole_poi.models.resolve import resolve
from recbole_poi.runs.folder import RunFolder
from recbole_poi.runs.loading import load_run
from recbole_poi.runs.model_run import ModelRun
from recbole_poi.settings.merge import Settings
from recbole_poi.testing.probes import (
    PLACES,
    assert_same,
    loss_of,
    scores_of,
    scrambled,
    tiny_city,
    train_without_dropout,
    untrained,
    with_answers,
)
from recbole_poi.testing.vital_signs import dead_parts
from recbole_poi.training.ranking import Metrics
from recbole_poi.training.replay import loss_terms
from recbole_poi.training.replayable import why_not_replayable

_DAYS = 200_000  # seconds by which hidden check-ins move
_ENOUGH = 0.98  # a valid score
_CPU = torch.device("cpu")


class _Learned(Exception):
    """Ends training, with the weights as they are."""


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
    learns_order: ClassVar[bool] = True  # False for a model that pools its history without regard to order

    def prepared(self, city: City, **more: Any) -> tuple[Settings, Task]:
        quiet = {"protocol": "per_user", "dataset": "contract", "show_progress": False, "use_gpu": False}
        settings = resolve({"model": self.model} | quiet | self.settings | more)
        return settings, Task(split_city(city, settings))

    def in_training(self, **more: Any) -> BuiltModel:
        built = untrained(*self.prepared(tiny_city(), **more))
        if not any(parameter.requires_grad for parameter in built.model.parameters()):
            raise SkipTest("it does not train")
        train_without_dropout(built.model)
        return built

    def test_construction_and_prepare_read_no_held_out_checkin(self) -> None:
        settings, task = self.prepared(tiny_city())
        checkins, random = task.city.checkins, np.random.default_rng(1)
        held_out, elsewhere = checkins[SPLIT] != "train", random.choice(task.place_ids.to_numpy(), len(checkins))
        changed = {PLACE: checkins[PLACE].mask(held_out, elsewhere), TIME: checkins[TIME] + _DAYS * held_out}
        other, queries = Task(replace(task.city, checkins=checkins.assign(**changed))), task.queries("test")
        assert_same(
            scores_of(untrained(settings, other), queries),
            scores_of(untrained(settings, task), queries),
            "Valid or test check-ins leaked into the model through its constructor or `prepare`: built on a city "
            "where only those differ, it scores the same histories otherwise.",
        )

    def test_scores_ignore_the_target_the_future_and_the_histories_of_others(self) -> None:
        settings, task = self.prepared(tiny_city())
        built = untrained(settings, task)
        for split, index in (("train", 11), ("valid", 0), ("valid", 13), ("test", 42)):
            queries = task.queries(split)[torch.arange(60)]
            before, position = scores_of(built, queries)[index], torch.arange(len(queries.log))
            own = queries.log.user == queries.targets.user[index]
            changes = {
                "The target's own place": with_answers(queries, queries.targets.place % PLACES + 1),
                "A check-in from the target on": scrambled(queries, own & (position >= queries.end[index]), _DAYS),
                "Another user's history in the batch": scrambled(queries, ~own, _DAYS),
            }
            if not settings["target_time"]:
                times = {name: getattr(queries.targets, name) + _DAYS for name in ("time", "local_time")}
                changes["The target's time"] = replace(queries, targets=replace(queries.targets, **times))
            for what, changed in changes.items():
                fault = f"{what} leaked into the scores of {split} target {index}."
                assert_same(scores_of(built, changed)[index], before, fault)

    def test_scores_ignore_checkins_before_the_history_cap(self) -> None:
        cap = untrained(*self.prepared(tiny_city())).batcher.needs.history_cap
        if cap is None:
            raise SkipTest("it sees whole histories")
        # All in a few days, or a model that looks back a week would never reach the cap.
        city = tiny_city(users=2, checkins_each=2 * cap + 120)
        city = replace(city, checkins=city.checkins.assign(**{TIME: 1.7e9 + 60.0 * city.checkins.index}))
        built = untrained(*self.prepared(city))
        queries = built.view.queries[torch.arange(cap, cap + 40)]
        too_early = torch.arange(len(queries.log)) < queries.end[-1] - cap
        assert_same(
            scores_of(built, scrambled(queries, too_early, -_DAYS))[-1],
            scores_of(built, queries)[-1],
            f"A check-in before `begin` leaked into the scores: the model may read only the last {cap}.",
        )

    def test_the_loss_of_a_target_ignores_every_checkin_from_it_on(self) -> None:
        # A sample of places may rightly depend on the whole batch, so it is made to hold every place.
        built = self.in_training(softmax_samples=50 * PLACES)
        queries, row = built.view.queries[torch.arange(12, 20)], torch.arange(8) // 4
        for index in (0, 2, 5):
            if built.batcher.needs.windows:  # it has no rows, and meets later windows of a user only by chance
                queries, row = built.view.queries[torch.arange(12, 13 + index)], torch.arange(index + 1)
            later = torch.arange(len(queries.log)) >= queries.end[index]
            before, after = (
                _losses_by_answer(built, each, row, index) for each in (queries, scrambled(queries, later, _DAYS))
            )
            assert_same(
                after.diff(),
                before.diff(),
                f"A check-in from the target on leaked into `calculate_loss`: how it rates the answers of target "
                f"{index} in a row of several changes with check-ins at or after that target's `end`.",
                scale=float(before.abs().max()) / 4,
            )

    def test_scores_ignore_the_rest_of_the_batch(self) -> None:
        built = untrained(*self.prepared(tiny_city()))
        queries = built.view.queries[torch.arange(100)]
        together = scores_of(built, queries)
        for index in (0, 1, 17, 31, 64, 99):
            fault = f"Other rows of the batch, or padding, leaked into the scores: target {index} differs when alone."
            assert_same(scores_of(built, queries[torch.tensor([index])])[0], together[index], fault)

    def test_a_plan_for_many_batches_is_the_plans_of_each(self) -> None:
        built = untrained(*self.prepared(tiny_city()))
        if (plan := built.batcher.needs.plan) is None:
            raise SkipTest("it has no plan")
        queries, sizes = built.view.queries[torch.arange(100)], [40, 40, 20]
        chunk = plan(built.batcher.histories(queries, queries.begin, torch.arange(100) // 40), None)
        with torch.no_grad():
            scores = torch.cat([built.scores(Planned(part, None)) for part in cut(chunk, sizes)])
        fault = "Planned together and then cut, batches get other scores: an axis is out of order, or lacks `into`."
        assert_same(scores[:, 1:], scores_of(built, queries), fault)

    def test_padding_changes_neither_loss_nor_gradients(self) -> None:
        built = self.in_training()
        if built.batcher.needs.plan is None:
            raise SkipTest("it has no plan")
        index, sizes = torch.arange(70), [48, 21, 1]
        batch = torch.repeat_interleave(torch.tensor(sizes))
        queries = built.view.queries[index * 3]
        chunk = cast(Planned, built.batcher.for_training(queries, queries.begin + index // 4, batch))
        for padding in (Capacities(), round_up):
            for plain, padded in zip(cut(chunk, sizes), cut(chunk, sizes, padding), strict=True):
                (loss, gradient), (padded_loss, padded_gradient) = _step(built, plain), _step(built, padded)
                mend = "Weigh each term by `labels.mean`, or by a column that padding fills with 0."
                assert_same(padded_loss, loss, f"Padding leaked into the loss. {mend}")
                assert_same(padded_gradient, gradient, f"Padding leaked into the gradients. {mend}")

    def test_a_step_that_is_to_be_replayed_can_be(self) -> None:
        built = self.in_training()
        if not built.batcher.needs.replay:
            raise SkipTest("it does not ask for replay")
        loader = TrainLoader(built.batcher)
        loader.padding = Capacities()
        with seeded(0, _CPU):
            batch, losses = next(iter(loader)), []
            obstacle = why_not_replayable(built.model, batch)
            assert obstacle is None, f"Its training step cannot be replayed: {obstacle}"
            for _ in range(3):
                torch.manual_seed(0)
                losses.append(loss_terms(built.model.train(), batch).detach())
        fault = "Its loss depends on a Python value that changes from step to step, which replay would freeze."
        assert_same(torch.stack(losses[1:]), torch.stack(losses[:-1]), fault)

    def test_predict_gives_the_score_of_the_place_that_it_is_asked_about(self) -> None:
        built = untrained(*self.prepared(tiny_city()))
        queries = built.task.queries("test")
        expected = scores_of(built, queries)
        for place in (queries.targets.place, expected.argmax(1) + 1, expected.argmin(1) + 1):
            with torch.no_grad():
                found = built.model.predict(built.batcher.interaction(with_answers(queries, place)))
            fault = "`predict` does not give the score that `full_sort_predict` gives the place in `item_id`."
            assert_same(found, expected.gather(1, place[:, None] - 1)[:, 0], fault)

    def test_one_seed_gives_one_model_and_it_loads_the_same(self, tmp_path: Path) -> None:
        settings, task = self.prepared(tiny_city(), epochs=1, train_batch_size=256)
        first, second, queries = ModelRun(settings, task), RunFolder(tmp_path / "second"), task.queries("test")
        first.execute(RunFolder(tmp_path / "first"), restart=True, test=False)
        ModelRun(settings, task).execute(second, restart=True)
        loaded = load_run(second, self.model, {"use_gpu": False}).built
        assert torch.equal(scores_of(loaded, queries), scores_of(first.trainer.built, queries)), (
            "Trained again with the same seed, saved and loaded, it gives other scores. It draws from a generator of "
            "its own, or keeps what it learned or prepared outside its `state_dict`."
        )

    def test_learns_a_planted_pattern(self, tmp_path: Path) -> None:
        metric = "recall@1" if self.learns_order else "recall@5"
        run = ModelRun(*self.prepared(tiny_city(planted=True), **self.learning | {"valid_metric": metric}))
        if not run.trainer.trains:
            raise SkipTest("it does not train")

        def stop_once_learned(epoch: int, valid_score: float) -> None:
            if valid_score > _ENOUGH:
                raise _Learned

        run.trainer.callback = stop_once_learned
        found = _tested(run, tmp_path)[metric]
        assert found > 0.9, f"Each user goes round five places in order, and its {metric} is only {found:.2f}."

    def test_stays_at_chance_on_random_visits(self, tmp_path: Path) -> None:
        wide = {"eval_args": {"split": {"RS": [5, 1, 4]}}, "epochs": -(-self.learning["epochs"] // 2)}
        run = ModelRun(*self.prepared(tiny_city(), **self.learning | wide))
        recall, chance = _tested(run, tmp_path)["recall@10"], 10 / PLACES
        error = (chance * (1 - chance) / run.task.counts["test"]) ** 0.5
        assert abs(recall - chance) < 4 * error, (
            f"On random visits its Recall@10 is {recall:.2f}, and chance is {chance}. Above that, the answer leaks. "
            "Below it, scores are tied."
        )

    def test_no_part_is_dead_after_training_with_the_default_settings(self) -> None:
        dead = dead_parts(self.model)
        assert not dead, "\n".join(map(str, dead))

    def test_cpu_and_cuda_agree(self, tmp_path: Path) -> None:
        if not torch.cuda.is_available():
            raise SkipTest("there is no GPU")
        settings, task = self.prepared(tiny_city(), epochs=2)
        on_gpu = settings | {"use_gpu": True}
        cpu, gpu = untrained(settings, task), untrained(on_gpu, task)
        gpu.model.load_state_dict(cpu.model.state_dict())  # what `prepare` draws differs between devices
        expected = scores_of(cpu, task.queries("test"))
        found = scores_of(gpu, task.queries("test"))
        torch.testing.assert_close(found, expected, rtol=1e-2, atol=1e-3 * float(expected.abs().max()))
        result = ModelRun(on_gpu, task).execute(RunFolder(tmp_path), restart=True)
        assert (result["device"], result["cuda_graphs"]) == ("cuda", gpu.batcher.needs.replay)


def _tested(run: ModelRun, folder: Path) -> Metrics:
    """The test metrics after training, without the baselines and files of a whole run."""
    with suppress(_Learned):
        run.trainer.train(folder / "checkpoint.npz", folder / "tensorboard")
    return run.trainer.measure("test")["test"] or {}


@torch.no_grad()
def _losses_by_answer(built: BuiltModel, queries: Queries, row: Tensor, index: int) -> Tensor:
    """The batch's loss for several answers to one target. Their differences are that target's alone."""
    negatives = torch.ones(len(queries), built.batcher.needs.negatives, dtype=torch.long)
    answers = [2, 9, 23, *queries.log.place[queries.end[index] - 2 : queries.end[index]].tolist()]
    losses = []
    for answer in answers:
        asked = with_answers(queries, queries.targets.place.index_fill(0, torch.tensor(index), answer))
        with seeded(0, _CPU):
            batch = built.batcher.for_training(asked, row, negatives=negatives if negatives.numel() else None)
        losses.append(loss_of(built, batch))
    return torch.stack(losses)


def _step(built: BuiltModel, batch: Planned) -> tuple[Tensor, Tensor]:
    """The loss, and all its gradients as one vector."""
    loss, weights = loss_of(built, batch), [weight for weight in built.model.parameters() if weight.requires_grad]
    gradients = torch.autograd.grad(loss, weights, materialize_grads=True)
    return loss.detach(), torch.cat([gradient.to_dense().flatten() for gradient in gradients])

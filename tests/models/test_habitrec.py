import math
from dataclasses import replace

import pytest
import torch
from helpers import assert_same_with_gradients, histories_of, tiny

import recbole_poi
from recbole_poi.conversion.synthetic import synthetic_city
from recbole_poi.data.histories import Histories
from recbole_poi.models.habitrec import habits, surroundings
from recbole_poi.nn.clock import gap_bucket, slot, weekday
from recbole_poi.nn.geography import distance_km
from recbole_poi.testing.probes import scores_of, tiny_city


def few_places():
    """Six places, so that every context recurs."""
    city = tiny_city()
    return replace(
        city, checkins=city.checkins.assign(item_id=city.checkins["item_id"].map(lambda p: f"p0{int(p[1:]) % 6}"))
    )


def plain_sums(model, log, begin, end, place):
    """Each kernel summed over the earlier visits to `place`, for a target whose time is given."""
    p, time, local = (column[begin : end + 1] for column in (log.place, log.time, log.local_time))
    now, last, kernels = end - begin, end - begin - 1, model.planner.habits.hours
    slots, days, hours = slot(local), weekday(local), (local // 3600 % 24).long()
    dawn, kind, cell, gap = (
        (hours - 5) % 24,
        model.category[p],
        model.planner.habits.cell[p],
        gap_bucket(time - time.roll(1)),
    )

    def after(i, *columns):
        return i >= 1 and all(column[i - 1] == column[last] for column in columns)

    total = 0
    for i in (i for i in range(now) if p[i] == place):
        decays = [d ** (last - i) for d in habits.STEP_DECAYS] + [
            math.exp((time[i] - time[now]) / t) for t in habits.TIME_CONSTANTS
        ]
        by_hour = [*kernels.own_hour[slots[i], slots[last]], *kernels.hour_before[slots[i - 1], slots[last]] * (i > 0)]
        by_hour += [*kernels.target_hour[slots[i], slots[now]]]
        contexts = [
            after(i, p),
            i >= 2 and p[i - 2] == p[last],
            i < last and p[i + 1] == p[last],
            i >= 2 and after(i, p, p.roll(1)),
            after(i, cell),
            after(i, kind),
            after(i, days),
            after(i, p, hours // 4),
            after(i, p, dawn // 8, days >= 5),
            after(i, kind, dawn // 6),
            i >= 3 and p[i - 3] == p[last],
            i >= 2 and p[i - 2] == p[last - 1],
            days[i] == days[now],
            days[i] == days[now] and hours[i] // 4 == hours[now] // 4,
            i >= 1 and gap[i] == gap[now],
            after(i, p) and gap[i] // 3 == gap[now] // 3,
        ]
        total = total + torch.tensor([float(value) for value in (1, *decays, *by_hour, *contexts)])
    return total


def test_habit_features_are_sums_of_kernels_over_earlier_visits():
    built, task = tiny("HabitRec", few_places(), target_time=True)
    model, queries = built.model, task.queries("train")[torch.tensor([0, 1, 2, 20, 21, 30, 31, 55, 61])]
    known = model.plan(histories_of(built, queries), None).known
    target, place = known.target, known.place
    sums = torch.stack(
        [
            plain_sums(model, queries.log, int(queries.begin[t]), int(queries.end[t]), p)
            for t, p in zip(target, place, strict=True)
        ]
    )
    assert (sums.amax(0) > 0).all()
    shares = sums / torch.stack([sums[target == t].sum(0) + 0.1 for t in target])
    torch.testing.assert_close(
        known.features[:, : 2 * sums.shape[1]], torch.cat([sums.log1p(), shares.sqrt()], 1), atol=1e-4, rtol=1e-4
    )


def test_worked_values_of_the_tendencies():
    """The check-ins a, a, b, a, c, b, of which the second and the fifth follow within the hour."""
    time = 3600 * torch.tensor([0, 0.5, 3, 6, 6.2, 9], dtype=torch.float64)
    zero, place = torch.zeros(6, dtype=torch.long), torch.tensor([1, 1, 2, 1, 3, 2])
    histories = Histories(zero[:1] + 1, zero, place, time, time, zero[:2], zero[:2], torch.tensor([3, 6]))
    model = tiny("HabitRec")[0].model
    found = model.planner.habits(histories).tendencies

    def exploring(ages_of_first_visits, checkins):
        decays = (0.99, 0.95, 0.8)
        return [sum(d**age for age in ages_of_first_visits) / sum(d**age for age in range(checkins)) for d in decays]

    # At the place of one, two and three check-ins before, and in a hurry: the root of the count over the length + 2.
    after_three = [*exploring([2, 0], 3), (1 / 5) ** 0.5, 0, 0, (1 / 5) ** 0.5]
    after_six = [*exploring([5, 3, 1], 6), (1 / 8) ** 0.5, (1 / 8) ** 0.5, (2 / 8) ** 0.5, (2 / 8) ** 0.5]
    torch.testing.assert_close(found, torch.tensor([after_three, after_six]))


def test_new_place_signals_against_dense_tables(monkeypatch):
    built, task = tiny("HabitRec")
    model, log, queries = built.model, task.log, task.queries("train")[torch.tensor([68])]
    user, here, crowd = queries.targets.user[0], queries.log.place[queries.end[0] - 1], model.planner.crowd
    plan, places = model.plan(histories_of(built, queries), None).new, torch.arange(1, 41, 2)
    own, presence = plan.origin[plan.haunt], plan.presence
    assert set(own.tolist()) == set(queries.log.place[queries.begin[0] : queries.end[0]].tolist())
    assert presence.sum(0).tolist() == pytest.approx([1, 1])
    monkeypatch.setitem(surroundings._NUMBERS_PER_CHUNK, "cpu", 100)
    around = surroundings.Surroundings(plan, places, crowd, model.position, model.category)
    found = torch.cat([around.signals(part) for part in around.chunks()], 2)[0]

    others = task.train & (log.user != user)
    visits = torch.zeros(25, 41).index_put_((log.user[others], log.place[others]), torch.tensor(1.0), accumulate=True)
    around = {
        (int(log.user[i]), int(log.place[j]))
        for i in (others & (log.place == here)).nonzero()[:, 0]
        for j in range(i - 3, i + 4)
        if j != i and 0 <= j < len(log) and others[j] and log.user[j] == log.user[i]
    }
    similarity = torch.zeros(25)
    for place, weight in zip(own, presence[:, 0], strict=True):
        similarity[crowd.visitors_of(place[None])[1]] += weight / ((visits[:, place] > 0).sum() + 1).sqrt()
    similarity = (similarity.square() / (visits > 0).sum(1)).nan_to_num(posinf=0)
    for column, place in enumerate(places):
        squared = distance_km(task.position, own, place.expand_as(own)).square()
        expected = [
            squared[own == here][0] + 0.01,
            *(presence[:, term] @ (squared + km**2) ** -2 for term, km in ((0, 0.3), (0, 2), (1, 0.3))),
            1 + (visits[:, place] > 0).sum(),
            1 + visits[:, place].sum(),
            1 + sum(to == place for _, to in around),
            1 + 30 * similarity @ (visits[:, place] > 0).float() / similarity.sum(),
            0.02 + presence[model.category[own] == model.category[place], 0].sum(),
        ]
        assert found[:, column].exp().tolist() == pytest.approx(list(map(float, expected)), rel=2e-3)


def test_chunks_bound_the_distances_from_all_origins_and_change_no_score(monkeypatch):
    built, task = tiny("HabitRec")
    queries = task.queries("test")[torch.tensor([0, 20, 40])]
    whole, plan = scores_of(built, queries), built.model.plan(histories_of(built, queries), None).new
    monkeypatch.setitem(surroundings._NUMBERS_PER_CHUNK, "cpu", 200)
    chunks = built.model.surroundings(plan, torch.arange(41)).chunks()
    assert len(plan.origin) * max(part.stop - part.start for part in chunks) <= 200 < len(plan.origin) * 41
    torch.testing.assert_close(scores_of(built, queries), whole)


@pytest.mark.parametrize("city", [tiny_city(), few_places()], ids=["some unvisited", "all visited"])
@pytest.mark.parametrize("shortlist_from", [0.25, 0.9])
def test_scores_are_probabilities(city, shortlist_from, monkeypatch):
    monkeypatch.setattr(habits, "SHORTLIST_FROM", shortlist_from)
    built, task = tiny("HabitRec", city)
    scores = scores_of(built, task.queries("train"))
    assert (scores > 0).all()
    torch.testing.assert_close(scores.sum(1), torch.ones(len(scores)))


def test_the_loss_is_the_likelihood_of_the_scores_among_established_places():
    built, task = tiny("HabitRec", softmax_samples=2000)
    queries, train = task.queries("train")[torch.arange(80)], built.view.log
    batch, losses, left_out = built.batcher.interaction(queries), [], 0
    least = built.model.planner.crowd.least_checkins
    for index, scores in enumerate(built.model.full_sort_predict(batch)):
        user, place = queries.targets.user[index], queries.targets.place[index]
        new = torch.ones_like(scores, dtype=torch.bool)
        new[queries.log.place[queries.visible[queries.begin[index] : queries.end[index]]]] = False
        established = torch.bincount(train.place[train.user != user], minlength=len(scores)) >= least
        if not new[place]:
            losses.append(-scores[place].log())
        elif established[place]:
            losses.append(-(scores[new].sum() * scores[place] / scores[new & established].sum()).log())
        else:
            losses.append(-scores[new].sum().log())
            left_out += 1
    assert left_out
    likelihood = torch.stack(losses).mean()
    assert_same_with_gradients(built.model.calculate_loss(batch), likelihood, list(built.model.parameters()))


@pytest.mark.parametrize("by_others", [0, 3])
def test_training_ignores_a_place_that_is_in_the_catalogue_for_this_users_later_visits(by_others):
    """With three visits by others, the place would have fallen to a filter."""
    city = tiny_city()
    visits = city.checkins["item_id"].replace("p00", "p01")
    visits[[*range(15, 30), *range(40, 40 + by_others)]] = "p00"  # the first user has rows 0 to 39
    losses = []
    for north in (0, 0.02):
        places = city.places.assign(latitude=city.places["latitude"] + north * (city.places["item_id"] == "p00"))
        moved = replace(city, checkins=city.checkins.assign(item_id=visits), places=places)
        built, task = tiny("HabitRec", moved, softmax_samples=2000)
        losses.append(built.model.calculate_loss(built.batcher.interaction(task.queries("train")[torch.arange(15)])))
    assert losses[0].item() == pytest.approx(losses[1].item(), abs=1e-5)


@pytest.mark.parametrize("timed", [False, True])
def test_the_targets_time_counts_only_under_the_setting(timed):
    built, task = tiny("HabitRec", target_time=timed)
    queries = task.queries("test")
    later = replace(queries.targets, time=queries.targets.time + 20_000, local_time=queries.targets.local_time + 20_000)
    assert torch.equal(scores_of(built, queries), scores_of(built, replace(queries, targets=later))) != timed


@pytest.mark.parametrize(
    ("hidden", "training", "counts"), [(0.999999, True, False), (0.5, True, True), (0.999999, False, True)]
)
def test_only_training_hides_the_places_own_embeddings(hidden, training, counts):
    torch.manual_seed(0)
    built, task = tiny("HabitRec", id_dropout_prob=hidden)
    batch = built.batcher.interaction(task.queries("train")[torch.arange(80)])
    built.model.train(training).calculate_loss(batch).backward()
    assert built.model.place_embedding.weight.grad.any() == counts


def test_the_first_checkin_of_a_long_history_still_counts():
    city = tiny_city()
    long = city.checkins.assign(user_id="one", timestamp=city.checkins["timestamp"].sort_values().to_numpy())
    long["item_id"] = long["item_id"].replace("p00", "p01").mask(long.index == 0, "p00")
    built, task = tiny("HabitRec", replace(city, checkins=long))
    histories = histories_of(built, task.queries("test")[torch.tensor([0])])
    known = built.model.plan(histories, None).known
    assert 1 not in known.place
    assert known.summary[known.dropped_place == 1].exp().tolist() == [pytest.approx([1, 864])]


def test_the_defaults_beat_counting_in_a_town():
    town = synthetic_city(users=60, places=200, checkins=3000, seed=3)
    result = recbole_poi.run("HabitRec", "town", source=town, use_gpu=False, show_progress=False)
    assert result["test"]["ndcg@10"] > 1.03 * result["baselines"]["UserMarkov"]["test"]["ndcg@10"]

"""What a user does with one city, through the command line, Python and HTTP."""

import asyncio
import shutil
from collections.abc import Awaitable, Callable
from itertools import cycle, islice
from statistics import median
from time import perf_counter
from typing import Any

import recbole_poi
from benchmarks.harness import Harness
from benchmarks.live import CLIENTS, client, load_for, next_checkins, server
from benchmarks.probes import Figures, seconds
from recbole_poi.conversion.synthetic import synthetic_city

_CALLS, _LOAD_SECONDS = 200, 5


def timings(bench: Harness, shape: tuple[int, int, int]) -> Figures:
    """Seconds for each use of a generated city of so many users, places and check-ins."""
    bench.probe("write_city", "interfaces", path="city.csv", shape=shape)
    data = ["--dataset=city", "--data_path=city_data"]

    def command(*words: str) -> float:
        return bench.process("-m", "recbole_poi", *words)[1]

    found = {
        "`convert` of a CSV": command("convert", "city.csv", *data),
        "`stats`": command("stats", *data),
        "`run`": command("run", "--model=HabitRec", "--output=city", *data),
        "`evaluate`": command("evaluate", "city"),
        "`recommend --user --why --map`": command("recommend", "city", "--user=u1", "--why", "--map=city/map.html"),
        "`recommend --all_users`": command("recommend", "city", "--all_users", "--output=city/lists.parquet"),
    }
    bench.probe("one_day", "live", run_dir="city", path="day.csv")
    found["`replay` of a day"] = command("replay", "city", "--source=day.csv")
    found["`update` with a day"] = command("update", "city", "--source=day.csv", "--output=city_updated")
    for probe in ("in_python", "over_http"):
        found |= bench.probe(probe, "interfaces", run_dir="city_updated")
    del found["GB"]
    for folder in ("city", "city_data", "city_updated"):
        shutil.rmtree(bench.scratch / folder)
    (bench.scratch / "city_updated.sqlite").unlink()
    return found


def write_city(path: str, shape: tuple[int, int, int]) -> Figures:
    synthetic_city(*shape, seed=11).to_csv(path, index=False)
    return {}


def in_python(run_dir: str) -> Figures:
    recommender = recbole_poi.load(run_dir)
    users, checkins = cycle(recommender.users), next_checkins(recommender)
    return {
        "Python: `load`, after the imports": seconds(lambda: recbole_poi.load(run_dir)),
        "Python: one list": seconds(lambda: recommender.recommend(next(users)), _CALLS),
        "Python: the same with `suggest` and `why`": seconds(
            lambda: recommender.recommend(next(users), suggest=True, why=True), _CALLS
        ),
        "Python: `observe` of one check-in": seconds(lambda: recommender.observe([next(checkins)]), _CALLS),
    }


def over_http(run_dir: str) -> Figures:
    recommender = recbole_poi.load(run_dir)
    users, checkins = cycle(recommender.users), next_checkins(recommender)

    def history() -> dict[str, Any]:
        return {"history": [checkin | {"user": "guest"} for checkin in islice(checkins, 50)]}

    async def one_client(port: int) -> Figures:
        async with client(port) as ask:
            requests: dict[str, Callable[[], Awaitable[tuple[int, bytes]]]] = {
                "HTTP: `GET /next`": lambda: ask(f"GET /next?user={next(users)}"),
                "HTTP: `POST /next` with 50 check-ins": lambda: ask("POST /next", history()),
                "HTTP: `POST /checkins`": lambda: ask("POST /checkins", [next(checkins)]),
                "HTTP: `GET /map`": lambda: ask(f"GET /map?user={next(users)}"),
            }
            return {name: median([await _timed(request) for _ in range(_CALLS)]) for name, request in requests.items()}

    started = perf_counter()
    with server(run_dir) as (_, port):
        found = {"HTTP: `serve` until it listens": perf_counter() - started} | asyncio.run(one_client(port))
        crowd = load_for(_LOAD_SECONDS, port, recommender.users)
    if crowd["failed"]:
        raise SystemExit(f"{crowd['failed']} requests failed.")
    return found | {f"HTTP: `GET /next` from {CLIENTS} clients, for each answer": 1 / crowd["rate"]}


async def _timed(request: Callable[[], Awaitable[tuple[int, bytes]]]) -> float:
    started = perf_counter()
    status, body = await request()
    if status != 200:
        raise SystemExit(f"The server answered {status}: {body!r}")
    return perf_counter() - started

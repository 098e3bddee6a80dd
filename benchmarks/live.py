"""Measurements of live lists, and a load test of the server over HTTP on loopback."""

import asyncio
import json
import os
import random
import re
import subprocess
import sys
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from itertools import count, cycle
from pathlib import Path
from time import perf_counter
from typing import Any
from urllib.parse import quote

import numpy as np
import pandas as pd

import recbole_poi
from benchmarks.probes import Figures, seconds
from recbole_poi.serving.store import Store

CLIENTS, KILLS, _SECONDS, _TOKEN = 32, 20, 10, "benchmark"


def next_checkins(recommender: Any) -> Iterator[dict[str, Any]]:
    """One a minute from the data's end on. Every tenth is at a place that the model does not know."""
    draw, places, end = random.Random(0), recommender.task.city.places, float(recommender.task.log.time.max())
    rows = places[["item_id", "latitude", "longitude"]].to_numpy().tolist()
    for nth, user in zip(count(1), cycle(recommender.users)):
        place, latitude, longitude = draw.choice(rows)
        new = {"place": f"new {nth}", "latitude": latitude, "longitude": longitude} if nth % 10 == 0 else {}
        yield {"user": user, "place": place, "time": end + 60 * nth} | new


def one_day(run_dir: str, path: str) -> Figures:
    recommender = recbole_poi.load(run_dir)
    checkins = next_checkins(recommender)
    pd.DataFrame([next(checkins) for _ in range(24 * 60)]).to_csv(path, index=False)
    return {}


def observing(run_dir: str) -> Figures:
    """Means over the same users, taken in turn."""
    plain, live = recbole_poi.load(run_dir), recbole_poi.load(run_dir)
    checkins, times = next_checkins(live), []
    for checkin in (next(checkins) for _ in range(1020)):
        by_id = seconds(lambda: plain.recommend(checkin["user"]))  # noqa: B023
        times.append((by_id, seconds(lambda: (live.observe([checkin]), live.recommend(checkin["user"])))))  # noqa: B023
    return dict(zip(("by_id", "observed"), np.mean(times[20:], axis=0).tolist(), strict=True))


@contextmanager
def server(run_dir: str) -> Iterator[tuple[subprocess.Popen[str], int]]:
    command = [sys.executable, "-m", "recbole_poi", "serve", run_dir, "--port=0"]
    environment = os.environ | {"RECBOLE_POI_TOKEN": _TOKEN}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as process:
        try:
            yield process, int(re.findall(r":(\d+)$", process.stdout.readline().strip())[0])
        finally:
            process.kill()


@asynccontextmanager
async def client(port: int) -> AsyncIterator[Callable[..., Any]]:
    """One connection, with as little work as HTTP allows, since the clients share the server's machine."""
    reader, writer = await asyncio.open_connection("127.0.0.1", port)

    async def ask(line: str, body: Any = None) -> tuple[int, bytes]:
        content = b"" if body is None else json.dumps(body).encode()
        head = f"{line} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {_TOKEN}\r\n"
        writer.write(
            f"{head}Content-Type: application/json\r\nContent-Length: {len(content)}\r\n\r\n".encode() + content
        )
        answer = await reader.readuntil(b"\r\n\r\n")
        return int(answer[9:12]), await reader.readexactly(int(re.findall(rb"content-length: (\d+)", answer)[0]))

    try:
        yield ask
    finally:
        writer.close()


async def load(port: int, users: list[str], goes_on: Callable[[], bool]) -> Figures:
    asked, waits, failed, started = cycle(users), [], [], perf_counter()

    async def work() -> None:
        async with client(port) as ask:
            while goes_on():
                sent = perf_counter()
                status, body = await ask(f"GET /next?user={quote(next(asked))}")
                waits.append(perf_counter() - sent)
                failed.append(status != 200 or body.count(b'"rank"') != 10)

    await asyncio.gather(*(work() for _ in range(CLIENTS)))
    rate, slowest = len(waits) / (perf_counter() - started), np.percentile(waits, 99)
    return {"rate": rate, "p99": slowest, "requests": len(waits), "failed": sum(failed)}


def load_for(duration: float, port: int, users: list[str]) -> Figures:
    end = perf_counter() + duration
    return asyncio.run(load(port, users, lambda: perf_counter() < end))


def load_test(run_dir: str, source: str) -> Figures:
    """At rest, and then while `update` replaces the run three times."""
    recommender = recbole_poi.load(run_dir)
    users = recommender.users
    alone = seconds(lambda: [recommender.recommend(user) for user in users[:1000]]) / len(users[:1000])
    with server(run_dir) as (_, port):
        at_rest = load_for(_SECONDS, port, users)
        script = f"import recbole_poi, time\nfor user in {users[-3:]}:\n"
        script += f"    recbole_poi.update({run_dir!r}, {source!r}, forget=user); time.sleep(5)"
        with subprocess.Popen([sys.executable, "-c", script]) as updating:
            swapping = asyncio.run(load(port, users[:-3], lambda: updating.poll() is None))

        async def is_swapped() -> bool:
            async with client(port) as ask:
                return json.loads((await ask(f"GET /next?user={quote(users[-1])}"))[1])[0]["popular_fallback"]

        if updating.returncode or not asyncio.run(is_swapped()):
            raise SystemExit("The server did not take up the last update.")
    return at_rest | {"alone": 1 / alone} | {f"swapping_{name}": value for name, value in swapping.items()}


def kills(run_dir: str) -> Figures:
    """Each kill comes at a random moment while eight clients send check-ins."""
    checkins, draw = next_checkins(recbole_poi.load(run_dir)), random.Random(0)
    acknowledged: set[tuple[str, float]] = set()

    async def send(port: int) -> None:
        with suppress(ConnectionError, asyncio.IncompleteReadError):
            async with client(port) as ask:
                for checkin in checkins:
                    if (await ask("POST /checkins", [checkin]))[0] == 200:
                        acknowledged.add((checkin["user"], checkin["time"]))

    async def until_killed(process: subprocess.Popen[str], port: int) -> None:
        asyncio.get_running_loop().call_later(draw.uniform(0.3, 1), process.kill)
        await asyncio.gather(*(send(port) for _ in range(8)))

    for _ in range(KILLS):
        with server(run_dir) as (process, port):
            asyncio.run(until_killed(process, port))
    stored = {(each.user, each.time.timestamp()) for each in Store(Path(f"{run_dir}.sqlite")).since().checkins}
    return {"acknowledged": len(acknowledged), "lost": len(acknowledged - stored)}

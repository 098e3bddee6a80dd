"""The routes."""

import asyncio
import json
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Annotated, Any

import pandas as pd
from fastapi import FastAPI, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse
from pydantic import TypeAdapter

from recbole_poi import __version__
from recbole_poi.errors import InputError
from recbole_poi.server.batching import Batches
from recbole_poi.server.guard import Guard
from recbole_poi.server.schemas import MAX_USERS, ById, ForMap, Options, Row, WithHistory
from recbole_poi.server.service import Service
from recbole_poi.serving.checkins import Checkin, Id
from recbole_poi.serving.live import Observed
from recbole_poi.serving.map import map_page
from recbole_poi.serving.offers import Filters
from recbole_poi.serving.people import Person
from recbole_poi.serving.recommender import Recommender
from recbole_poi.serving.store import StoreError

WHY_EMPTY = "X-Why-Empty"

_REFRESH_SECONDS = 0.5
_PRIVATE = {"Cache-Control": "no-store"}
_PAGE = _PRIVATE | {
    "Referrer-Policy": "origin",  # OpenStreetMap asks for a referrer, and the rest of the address is private
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'; "
    "img-src https://tile.openstreetmap.org; form-action 'self'; frame-ancestors 'none'",
}
_ROWS = TypeAdapter(list[dict[str, Any]])
_BEARER: dict[str, Any] = {"openapi_extra": {"security": [{"token": []}]}}


def make_app(service: Service, token: str, suggest_file: Path | None) -> FastAPI:
    @asynccontextmanager
    async def following(app: FastAPI) -> AsyncIterator[None]:
        task = asyncio.create_task(_follow(service))
        yield
        task.cancel()

    # Swagger's page would run another site's code beside the link's key.
    app = FastAPI(title="recbole-poi", version=__version__, lifespan=following, docs_url=None, redoc_url=None)
    app.add_middleware(Guard, token=token)
    app.exception_handler(RequestValidationError)(_invalid)
    app.exception_handler(InputError)(_refused)
    batches = Batches()

    def filters_of(recommender: Recommender, options: Options) -> Filters:
        return recommender.filters(options.filters() | {"suggest_file": suggest_file if options.suggest else None})

    async def lists(recommender: Recommender, people: list[Person], options: Options) -> Response:
        filters, when = filters_of(recommender, options), recommender.when(options.at)
        people = [recommender.asking(person, when) for person in people]
        waiting = [batches.answer(recommender, filters, person) for person in people]
        answers = [await waiting[0]] if len(waiting) == 1 else await asyncio.gather(*waiting)
        rows: list[dict[str, Any]] = []
        for person, answer in zip(people, answers, strict=True):
            rows += [row | {"target_time": when.shown(person.when)} for row in answer.rows] if when else answer.rows
        why = {} if rows else {WHY_EMPTY: answers[0].why_empty or ""}
        return Response(_ROWS.dump_json(rows), media_type="application/json", headers=_PRIVATE | why)

    @app.get("/next", response_model=list[Row], **_BEARER)
    async def next_places(asked: Annotated[ById, Query()]) -> Response:
        """A user's list. A stranger gets popular places. The header X-Why-Empty explains an empty list."""
        recommender = service.recommender
        return await lists(recommender, recommender.standing([recommender.live[asked.user]], asked.near), asked)

    @app.post("/next", response_model=list[Row], **_BEARER)
    async def next_places_after(asked: WithHistory) -> Response:
        """The same for a history that the request carries, which is not kept."""
        recommender = service.recommender
        return await lists(recommender, recommender.standing(_people_in(asked, recommender), asked.near), asked)

    @app.post("/checkins", **_BEARER)
    def add_checkins(checkins: list[Checkin]) -> Observed:
        """They are on the disk, and count in every list, by the time of the answer. Sending them again does no harm."""
        return service.observe(checkins)

    @app.delete("/users", **_BEARER)
    def forget_user(user: Annotated[Id, Query()]) -> dict[str, int]:
        """Erase a user from the store, for good. An `update` from the store then erases them from the run folder."""
        return {"erased_checkins": service.forget(user.strip())}

    @app.get("/map", response_class=HTMLResponse, **_BEARER)
    def draw_map(asked: Annotated[ForMap, Query()]) -> Response:
        recommender = service.recommender
        recommender.check_located("The map")
        rules = recommender.lister.offers.rules(filters_of(recommender, asked))
        people = recommender.standing([recommender.live[asked.user]], asked.near) if asked.user else []
        table = pd.DataFrame()
        if people:
            table = next(recommender.tables(people, asked.at or ("now" if recommender.timed else None), rules))
        form = asked.model_dump(exclude_defaults=True)
        return HTMLResponse(map_page(recommender, people, table, rules.filters, form), headers=_PAGE)

    @app.get("/health")
    async def health() -> dict[str, str]:
        return {"status": "ok"}

    app.openapi()["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    return app


def _people_in(asked: WithHistory, recommender: Recommender) -> list[Person]:
    if asked.history is None:
        if asked.user is None:
            raise InputError("Give a user, or a history.")
        return [recommender.live[asked.user]]
    by_user: dict[str, list[Checkin]] = {}
    for checkin in asked.history:
        user = checkin.user or asked.user or ""
        by_user.setdefault(user, []).append(checkin.model_copy(update={"user": user}))
    if asked.user and by_user and asked.user not in by_user:
        raise InputError("The history has no check-in of that user.")
    users = [asked.user] if asked.user else list(by_user or [""])
    if len(users) > MAX_USERS:
        raise InputError(f"The history has {len(users):,} users, and the limit is {MAX_USERS}.")
    return [recommender.person_with(user, by_user.get(user, []), asked.history_mode) for user in users]


async def _follow(service: Service) -> None:
    while True:
        await asyncio.sleep(_REFRESH_SECONDS)
        await asyncio.to_thread(service.refresh)


async def _invalid(request: Request, error: RequestValidationError) -> Response:
    """FastAPI's own answer repeats the input, which may be huge, or no JSON at all."""
    faults = [{key: fault[key] for key in ("loc", "msg", "type")} for fault in error.errors()[:20]]
    return _fault(faults, 422)


async def _refused(request: Request, error: InputError) -> Response:
    """The messages name flags, whose names are the fields'."""
    status = 503 if isinstance(error, StoreError) else 422
    return _fault(re.sub(r"(?<![\w'-])--(?=[a-z])", "", str(error)), status)


def _fault(detail: Any, status: int) -> Response:
    return Response(json.dumps({"detail": detail}), status, media_type="application/json")

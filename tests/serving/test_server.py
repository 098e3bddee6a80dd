"""The server as a process, over HTTP on loopback."""

import os
import re
import shutil
import sqlite3
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import pytest
import requests

import recbole_poi
from recbole_poi.serving.store import Store

TOKEN, LATER = "sesame-1234", 1_720_000_000
KIOSK = {"place": "kiosk", "latitude": 39.00417, "longitude": -98.00319, "category": "Bar"}


class Server:
    def __init__(self, folder, token=TOKEN):
        self.folder, self.log = folder, folder.with_suffix(".log")
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-m", "recbole_poi", "serve", folder, "--port=0"],
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
                env=os.environ | {"RECBOLE_POI_TOKEN": token},
            )
        self.printed = ""
        while "browser" not in self.printed:
            self.printed += (line := self.process.stdout.readline())
            assert line, self.log.read_text()
        self.link = self.printed.split()[-1]
        self.origin = re.match(r"http://127\.0\.0\.1:\d+", self.link)[0]
        self.token = token or re.search(r"Token: (\S+)", self.printed)[1]

    def __call__(self, method, path, body=None, **query):
        return self.plain(method, path, json=body, params=query, headers={"Authorization": f"Bearer {self.token}"})

    def plain(self, method, path, **more):
        with requests.Session() as session:
            session.trust_env = False
            return session.request(method, self.origin + path, timeout=60, **more)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.communicate()


@pytest.fixture(scope="module")
def server(trained, tmp_path_factory):
    with Server(shutil.copytree(trained("HabitRec"), tmp_path_factory.mktemp("served") / "run")) as running:
        yield running


def assert_same_lists(answer, expected):
    found = pd.DataFrame(answer.json()).astype({"distance_km": float})
    pd.testing.assert_frame_equal(found, expected, check_dtype=False, rtol=1e-3)


def test_concurrent_requests_get_what_recommend_gives_each(server):
    recommender = recbole_poi.load(server.folder)
    options = [{}, {"top": 3, "why": True}, {"suggest": True, "near": "39.001,-98"}, {"category": ["Bar", "Gym"]}]
    asked = [(user, each) for user in ("u4", "u5", "u6", "stranger") for each in options] * 3
    with ThreadPoolExecutor(16) as pool:
        answers = list(pool.map(lambda pair: server("GET", "/next", user=pair[0], **pair[1]), asked))
    for (user, each), answer in zip(asked, answers, strict=True):
        assert_same_lists(answer, recommender.recommend([user], **each))
    far = server("GET", "/next", user="u4", near="42,-71")
    assert (far.json(), "over 50 km" in far.headers["X-Why-Empty"]) == ([], True)


def test_a_history_in_the_request_is_not_kept(server):
    history = [{"place": "p1", "time": LATER}, KIOSK | {"time": LATER + 60}]
    recommender, table = recbole_poi.load(server.folder), pd.DataFrame(history)
    assert_same_lists(
        server("POST", "/next", {"history": history, "user": "me"}), recommender.recommend(table.assign(user="me"))
    )
    assert not server("POST", "/next", {"history": history}).json()[0]["popular_fallback"]
    added = server("POST", "/next", {"user": "u7", "history": history, "history_mode": "add", "near": [39, -98]})
    assert_same_lists(added, recommender.recommend(table.assign(user="u7"), history_mode="add", near=(39, -98)))
    assert_same_lists(server("GET", "/next", user="u7"), recommender.recommend("u7"))
    assert not server.folder.with_suffix(".sqlite").exists()


def test_all_but_health_needs_the_token_and_the_link_only_reads(server):
    routes = [("GET", "/next"), ("POST", "/next"), ("POST", "/checkins"), ("DELETE", "/users"), ("GET", "/map")]
    key = server.link.rpartition("=")[2]
    for method, path in routes:
        for headers in ({}, {"Authorization": "Bearer sesame"}, {"Authorization": f"Bearer {key}"}):
            assert server.plain(method, f"{path}?user=u1&key=é", headers=headers).status_code == 401
        assert server.plain(method, f"{path}?user=u1&key={key}").status_code == (200 if method == "GET" else 401)
    assert server.plain("GET", "/health").json() == {"status": "ok"}
    described = server.plain("GET", "/openapi.json").json()
    assert {(method.upper(), path) for path, methods in described["paths"].items() for method in methods} == {
        *routes,
        ("GET", "/health"),
    }
    assert "token" in described["components"]["securitySchemes"]
    assert '<input name="user"' in server.plain("GET", f"/map?key={key}").text
    page = server("GET", "/map", user="u1", category=["Bar", "Gym"])
    assert (page.headers["Referrer-Policy"], "tile.openstreetmap.org" in page.text) == ("origin", True)
    assert "<b>" not in server("GET", "/map", user='"><b>').text


@pytest.mark.parametrize(
    ("method", "path", "body", "query", "field"),
    [
        ("GET", "/next", None, {}, "user"),
        ("GET", "/next", None, {"user": "u1", "top": 101}, "top"),
        ("GET", "/next", None, {"user": "u1", "within_km": "nan"}, "within_km"),
        ("GET", "/next", None, {"user": "u1", "near": "39.00417"}, "near"),
        ("GET", "/next", None, {"user": "u1", "exclude_category": "Gymm"}, "exclude_category"),
        ("GET", "/next", None, {"user": "u1", "at": "now"}, "at needs"),
        ("GET", "/next", None, {"user": "u1", "suggest_file": "x"}, "suggest_file"),
        ("GET", "/map", None, {"user": "u1", "category": "Gymm"}, "category"),
        ("POST", "/next", {"history": [{"place": "p1"}]}, {}, "time"),
        ("POST", "/next", {"user": "u1", "history": [{"place": "p1", "time": LATER}]}, {}, "history_mode"),
        ("POST", "/next", {}, {}, "history"),
        ("POST", "/checkins", [{"user": "\ud800", "place": "p1", "time": LATER}], {}, "user"),
        ("POST", "/checkins", [{"user": "u1", "time": LATER, **KIOSK, "latitude": 139.00417}], {}, "latitude"),
        ("POST", "/checkins", {"user": "u1"}, {}, "body"),
        ("DELETE", "/users", None, {}, "user"),
    ],
)
def test_a_bad_request_names_its_field_and_no_log_quotes_it(server, method, path, body, query, field):
    answer = server(method, path, body, **query)
    assert (answer.status_code, field in answer.text) == (422, True)
    assert not re.search(f"{TOKEN}|00417|key=", server.log.read_text() + server.printed.replace(server.link, ""))


def test_a_large_body_is_refused_with_or_without_its_length(server):
    headers = {"Authorization": f"Bearer {TOKEN}", "Content-Type": "application/json"}
    body = b"[" + b" " * (1 << 20) + b"]"
    for data in (body, iter([body[:9], body[9:]])):
        assert server.plain("POST", "/checkins", data=data, headers=headers).status_code == 413
    assert server.plain("POST", "/checkins", data=b"[]", headers=headers | {"Content-Type": ""}).status_code == 415


def test_checkins_outlive_a_kill_and_a_swap_and_a_deleted_user_stays_out(own_copy, town_table):
    folder, rows = own_copy("HabitRec"), [{"user": "guest", "time": LATER, **KIOSK}]
    rows += [{"user": user, "place": "p2", "time": LATER} for user in ("u1", "u2", "leaver")]
    rows += [{"user": "leaver", "time": LATER + 9, **KIOSK, "place": "hideout"}]
    store, expected = folder.with_suffix(".sqlite"), recbole_poi.load(folder)
    expected.observe(rows)
    with Server(folder, token="") as server:
        assert server("POST", "/checkins", rows).json() == {"added": 5, "repeated": 0, "skipped": 0, "forgotten": 0}
        assert [server("DELETE", "/users", user=user).json()["erased_checkins"] for user in ("u2", "leaver")] == [1, 2]
        assert server("GET", "/next", user="u2").json()[0]["popular_fallback"]
    assert not re.search(b"leaver|hideout", store.read_bytes())
    assert store.stat().st_mode & 0o77 == 0

    with Server(folder) as server, ThreadPoolExecutor(1) as pool:
        assert_same_lists(server("GET", "/next", user="guest"), expected.recommend("guest"))
        assert server("POST", "/checkins", rows).json() == {"added": 0, "repeated": 2, "skipped": 0, "forgotten": 3}
        opening = pd.DataFrame([KIOSK | {"place": "opening", "public": True}])
        updated, deadline = pool.submit(recbole_poi.update, folder, [store, opening]), time.monotonic() + 60
        while "opening" not in (answer := server("GET", "/next", user="u1", top=100)).text:
            assert not (updated.done() and updated.exception())
            assert answer.status_code == 200 and time.monotonic() < deadline
        assert updated.result().forgotten == 1
        assert_same_lists(answer, recbole_poi.load(folder).recommend("u1", top=100))

        recbole_poi.update(folder, town_table)
        assert {"guest", "u2", "leaver"} & set(recbole_poi.load(folder).users) == {"guest"}
        (folder / "run.json").write_text("damaged")
        while "Still serving" not in server.log.read_text():
            assert time.monotonic() < deadline
        assert server("GET", "/next", user="u1").status_code == 200


def test_another_programs_database_is_left_alone(cli, trained):
    with sqlite3.connect("app.db") as database:
        database.execute("CREATE TABLE checkins (x)")
    database.close()
    before = Path("app.db").read_bytes()
    assert "another program's" in cli("serve", trained("UserMarkov"), store="app.db", port=0)[2]
    assert "another program's" in cli("update", trained("UserMarkov"), source="app.db", output="new")[2]
    assert Path("app.db").read_bytes() == before
    assert Store(Path("absent")).since().checkins == []

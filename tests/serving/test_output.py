"""Text stays text, wherever it goes."""

import base64
import csv
import io
import json
import re
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from scipy.spatial.distance import pdist

import recbole_poi
from recbole_poi.cli import main
from recbole_poi.serving.map import map_page
from recbole_poi.serving.offers import Filters

ESCAPE = "\x1b]0;owned\x07\x9b2J"


@pytest.fixture
def run(town_table):
    table = town_table.assign(
        user=town_table["user"].astype(str).replace({"u1": "a\r=1+1", "u2": ESCAPE}), name=f"{ESCAPE} 東京 é"
    )
    return recbole_poi.run("UserMarkov", "d", source=table, protocol="per_user", output="run").folder


def test_a_carriage_return_does_not_split_its_row(cli, run):
    cli("recommend", run, all_users=True, output="lists.csv")
    for name in ("lists.csv", "run/ranks.csv"):
        with Path(name).open(newline="", encoding="utf-8") as file:
            rows = list(csv.reader(file))
        assert len(set(map(len, rows))) == 1
        assert "a\r=1+1" in {row[0] for row in rows}


@pytest.mark.pictures
def test_no_escape_reaches_the_terminal_or_a_picture(cli, run, town):
    Path("v.yaml").write_text(json.dumps({ESCAPE: {"model": "Popular"}}))
    outputs = [cli("recommend", run, user=ESCAPE), cli("compare", **town, variants="v.yaml", output="out")]
    outputs += [cli("recommend", run, user=ESCAPE, json=True), cli("run", source=ESCAPE)]
    assert [status for status, _, _ in outputs] == [0, 0, 0, 2]
    assert not re.search("[\x1b\x07\x9b]", "".join(out + err for _, out, err in outputs))
    assert r"\x1b]0;owned" in outputs[0][1]
    pictures = re.findall(r'base64,([^"]+)', Path("out/report.html").read_text(encoding="utf-8"))
    assert {ElementTree.fromstring(base64.b64decode(picture)).tag[-3:] for picture in pictures} == {"svg"}


def test_output_survives_a_windows_code_page(run, monkeypatch):
    def printed(*flags):
        monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "cp1252"))
        assert main(["recommend", str(run), "--user=u3", *flags]) == 0
        return sys.stdout.buffer.getvalue()

    assert json.loads(printed("--json").decode())[0]["name"] == f"{ESCAPE} 東京 é"
    assert r"\u6771\u4eac é" in printed().decode("cp1252")


def test_a_tilde_is_the_home_folder(cli, run, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    Path("home").mkdir()
    Path("home/closed").write_text("p1\n")
    assert cli("recommend", run, user="u3", output="~/a.csv", map="~/a.html", exclude="~/closed")[0] == 0
    assert {path.name for path in Path("home").iterdir()} == {"a.csv", "a.html", "closed"}


def test_users_without_a_row_are_counted_apart(cli, run):
    err = cli("recommend", run, all_users=True, new_only=True, within_km=0.1, output="a.csv")[2]
    with Path("a.csv").open(newline="", encoding="utf-8") as file:
        users = len({row["user"] for row in csv.DictReader(file)})
    assert 0 < users < 20
    assert f"rows for {users} users" in err
    assert f"{20 - users} of the 20 users got no row" in err


def test_a_town_on_the_date_line_is_mapped_as_any_other(town_table):
    def markers(longitude):
        table = town_table.assign(longitude=(town_table["longitude"] + 98 + longitude + 180) % 360 - 180)
        folder = recbole_poi.run("UserMarkov", f"d{longitude}", source=table).folder
        recommender = recbole_poi.load(folder)
        page = map_page(recommender, recommender.people("u1"), recommender.recommend("u1"), Filters(), form={})
        tiles = re.findall(r'data-tile="(\d+)/(-?\d+)/', page)
        assert tiles and all(0 <= int(x) < 2 ** int(zoom) for zoom, x in tiles)
        return [float(x) for x in re.findall(r'class="rank" x="([-\d.]+)"', page)]

    assert markers(180) == pytest.approx(markers(30), abs=0.2)


def test_a_map_hides_no_marker_frames_its_radius_and_asks_no_other_site(cli, run):
    def drawn(**flags):
        assert cli("recommend", run, user="u3", map="map.html", min_visitors=0, **flags)[0] == 0
        return Path("map.html").read_text(encoding="utf-8")

    markers = re.findall(r'class="rank" x="([-\d.]+)" y="([-\d.]+)"', page := drawn(top=60, near="39.3,-98"))
    assert len(markers) > 50
    assert pdist([[float(x), float(y)] for x, y in markers]).min() >= 22
    assert "http" not in page
    radius = float(re.search(r'class="reach" cx="430.0" cy="320.0" r="([\d.]+)"', drawn(within_km=0.4))[1])
    assert radius == pytest.approx(275, abs=1)

from pathlib import Path

import pandas as pd
import pytest

from recbole_poi import InputError, convert, stats
from recbole_poi.conversion.atomic import read_city

HEADER = "user,place,time,lat,lon,category\n"
GOOD = "".join(f"u,p{i},2020-01-{i + 1:02} 10:00,40.7,-74.0,Bar\n" for i in range(20))


def city_of(rows, header=HEADER, **options):
    Path("a.csv").write_text(header + rows, encoding="utf-8")
    return read_city(convert("a.csv", "d", overwrite=True, **options).folder)


def test_ids_stay_text():
    ids = ["007", "7", "NA", "null", "1e5", "1234567890123456789", 'say "hi"', "a\tb", "é"]
    frame = pd.DataFrame({"user": ids, "place": ids, "time": 1_600_000_000, "lat": 40.7, "lon": -74.0})
    frame.to_csv("a.csv", index=False)
    city = read_city(convert("a.csv", "d").folder)
    assert city.checkins["user_id"].tolist() == city.places["item_id"].tolist() == sorted(ids)


def test_ties_keep_the_order_of_the_file():
    city = city_of("u,z,1600000001,1,2,\nu,z,1600000000,1,2,\nu,a,1600000000,1,2,\nu,a,1600000000,1,2,\n")
    assert city.checkins["item_id"].tolist() == ["z", "a", "z"]


def test_bad_rows_are_listed_by_line_and_cause():
    bad = [
        ',p1,2020-02-01 10:00,40.7,-74.0,"Bar\nand Grill"',
        "",
        "u,,2020-02-01 10:00,40.7,-74.0,Bar",
        "u,p1,soon,40.7,-74.0,Bar",
        "u,p1,2020-02-01 10:00,140.7,-74.0,Bar",
        "u,p1,2020-02-01 10:00,0,0,Bar",
        "u,far,2020-02-01 10:00,,,Bar",
        "u,p1,2020-02-01 10:00,,,Bar",  # other rows say where p1 is
        "u,p1,2020-02-01 10:00,40.7,-74.0,Bar,Grill",
        "u,p1,2020-02-01 10:00,40.7,-7",
    ]
    assert len(city_of(GOOD + "\n".join(bad), "Title\n" + HEADER).checkins) == 21
    assert pd.read_csv("dataset_atomic/d/rejects.csv")[["line", "cause"]].to_numpy().tolist() == [
        [23, "no user id"],
        [26, "no place id"],
        [27, "no readable time"],
        [28, "impossible coordinates"],
        [29, "coordinates (0, 0)"],
        [30, "no coordinates"],
        [32, "too many fields"],
        [33, "cut-off last line"],
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        (HEADER, "no rows"),
        ("just\nsome words\n", "no known format"),
        (HEADER + GOOD.replace("2020-01", "never"), "20 of the 20 rows.*no readable time"),
        (HEADER + GOOD.replace("40.7,-74.0", "-74.0,40.7"), "swapped"),
        (HEADER + GOOD.replace("40.7,-74.0", "139.7,35.7"), "swapped"),
        (HEADER + GOOD.replace("40.7,-74.0", "2.35,48.85"), "swapped"),
        (HEADER + GOOD.replace(",Bar", ',"Bar', 1), "line 2: a quotation mark"),
        (HEADER + "u,p,03/04/2020 10:00,1,2,\n", "--time_format"),
        (HEADER + "u,p,13/04/2020 10:00,1,2,\nu,p,04/13/2020 10:00,1,2,\n", "mixes.*line 2.*line 3"),
        (HEADER + "u,p,2020-04-03 10:00 CST,1,2,\n", "abbreviation"),
        (HEADER.replace("user", "who") + GOOD, "no column for the user.*--columns=user=NAME"),
        (HEADER.replace("category", "Time") + GOOD, "two columns named"),
        (HEADER.replace("lat,lon", "a,b") + GOOD, "no column for the latitude, the longitude"),
    ],
)
def test_a_bad_file_is_refused_by_name_and_leaves_nothing(text, message):
    Path("a.csv").write_text(text)
    with pytest.raises(InputError, match=message) as error:
        convert("a.csv", "d")
    assert "a.csv" in str(error.value)
    assert [path.name for path in Path("dataset_atomic").iterdir() if path.name != ".lock"] == []


def test_day_or_month_first_is_settled_for_the_whole_column():
    city = city_of("u,p,03/04/2020 00:00,51.5,-0.1,\nu,p,25/04/2020 00:00,51.5,-0.1,\n", timezone="UTC")
    assert pd.to_datetime(city.checkins["timestamp"], unit="s").dt.strftime("%F").tolist() == [
        "2020-04-03",
        "2020-04-25",
    ]


def test_hours_that_the_clocks_skip_or_repeat_lose_no_row():
    clocks = ["2021-03-14 01:30", "2021-03-14 02:30", "2021-03-14 04:00", "2021-11-07 01:30", "2021-11-07 02:30"]
    checkins = city_of("".join(f"u,p,{clock},40.7,-74.0,\n" for clock in clocks)).checkins
    utc = pd.to_datetime(checkins["timestamp"], unit="s").dt.strftime("%H:%M").tolist()
    assert utc == ["06:30", "07:30", "08:00", "05:30", "07:30"]
    assert checkins["timezone_offset"].tolist() == [-300, -240, -240, -240, -300]


def test_timezone_names_the_zone_of_writing_and_not_the_local_hour():
    checkins = city_of("u,p,2020-01-01 09:00,35.7,139.7,\n", timezone="Europe/Paris").checkins
    assert checkins[["timestamp", "timezone_offset"]].to_numpy().tolist() == [[1577865600, 540]]


def test_a_disputed_place_gets_its_most_frequent_values_and_else_the_first():
    rows = ["41,-74,Bar", "40.7,-74,Pub", "40.7,-74,", "42,-74,"]
    places = city_of("".join(f"u,p,1600000000,{row}\n" for row in rows)).places
    assert places.to_numpy().tolist() == [["p", 40.7, -74, "Bar"]]


@pytest.mark.parametrize(
    ("options", "kept"),
    [
        ({"bbox": "40,-75,40.75,-73"}, "aaaa"),
        ({"center": (40.8, -74), "radius_km": 11}, "b"),
        ({"center": (40.8, -74), "radius_km": 11.2}, "aaaba"),
        ({"since": "2020-01-02"}, "a"),
        ({"until": "2020-01-01"}, "aaab"),
        ({"merge_repeats": 15}, "aba"),
        ({"merge_repeats": 5}, "aaaba"),
    ],
)
def test_selection(options, kept):
    visits = [
        ("a", "01 10:00", 40.7),
        ("a", "01 10:10", 40.7),
        ("a", "01 10:20", 40.7),
        ("b", "01 23:50", 40.8),
        ("a", "02 00:01", 40.7),
    ]
    city = city_of("".join(f"u,{place},2020-01-{time},{north},-74,\n" for place, time, north in visits), **options)
    assert "".join(city.checkins["item_id"]) == kept
    assert set(city.places["item_id"]) == set(kept)


def test_replacing_needs_overwrite_and_a_failure_keeps_the_old():
    city_of(GOOD)
    with pytest.raises(InputError, match="--overwrite"):
        convert("a.csv", "d")
    with pytest.raises(InputError):
        city_of("")
    assert len(read_city(Path("dataset_atomic/d")).checkins) == 20
    Path("dataset_atomic/d/notes.txt").write_text("mine")
    assert len(city_of(GOOD[: GOOD.index("u,p5")]).checkins) == 5
    assert Path("dataset_atomic/d/notes.txt").read_text() == "mine"


def test_a_source_that_differs_needs_overwrite():
    city_of(GOOD)
    assert stats("d", source="a.csv").counts["checkins"].tolist() == [20, 20]
    with pytest.raises(InputError, match="--overwrite"):
        stats("d", source="a.csv", since="2020-01-11")
    assert stats("d", source="a.csv", since="2020-01-11", overwrite=True).counts["checkins"].tolist() == [10, 10]

"""Layouts that people have published, folders as they unpack, and what `convert` says of them."""

import gzip
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest
from test_formats import ROWS, SNAP, TSMC, check, converted, lines, own

from recbole_poi import InputError, convert, run
from recbole_poi.conversion import sources
from recbole_poi.conversion.atomic import read_city

STHGCN = "check_ins_id,UTCTimeOffset,UTCTimeOffsetEpoch,pseudo_session_trajectory_id,UserId,Latitude,Longitude,PoiId"
LIU = {"columns": "user=1,place=2,time=3", "place_columns": "place=1,latitude=2,longitude=3"}
UNKNOWN = ["unknown"] * 2


def folder(files, encoding="utf-8"):
    Path("in").mkdir(exist_ok=True)
    for name, text in files.items():
        Path("in", name).write_bytes(text.encode(encoding))
    return "in"


def test_libcitys_foursquare_has_local_times_with_a_false_z():
    files = {
        "a.dyna": lines("{i},trajectory,{local:%FT%TZ},{u},{p}", "dyna_id,type,time,entity_id,location"),
        "a.geo": lines(
            '{p},Point,"[{lon},{lat}]",x,{c}', "geo_id,type,coordinates,venue_category_id,venue_category_name", ROWS[:2]
        ),
        "a.usr": "usr_id\n7\n8\n",
        "config.json": "{}",
    }
    check(read_city(convert(folder(files), "d").folder))


def test_sthgcns_times_are_local_except_in_california():
    text = lines("{i},{local:%F %T},0,t{u},{u},{lat},{lon},{p}", STHGCN)
    city = converted({"train_sample.csv": text})
    check(city, UNKNOWN)
    assert city.checkins[["split", "trajectory_id"]].to_numpy().tolist() == [["train", t] for t in ("t7", "t7", "t8")]
    west = converted({"sample.csv": lines("{i},{utc:%F %T},0,0,{u},37.77,-122.42,{p}", STHGCN)}, overwrite=True)
    assert west.checkins[["timestamp", "timezone_offset"]].to_numpy().tolist() == [[row[5], -420] for row in ROWS]


def test_checkins_and_places_without_headers_beside_other_tables_of_numbers():
    files = {"checkins.txt": lines("{u}\t{p}\t{t}.0"), "coos.txt": lines("{p}\t{lat}\t{lon}", rows=ROWS[:2])}
    made = convert(folder(files | {"counts.txt": "a1\t3\t1\na1\t3\t1\n", "friends.txt": "7\t8\n"}), "d", **LIU)
    check(read_city(made.folder), UNKNOWN)
    assert "Skipped in/counts.txt" in str(made)


def test_flickr():
    files = {
        "visits.csv": lines("{i};{u};{t};{p};{i}", "photoID;userID;dateTaken;poiID;seqID"),
        "pois.csv": lines("{p},Spot,{lat},{lon},{c}", "poiID,poiName,poiLat,poiLon,poiCat", ROWS[:2]),
    }
    check(converted(files))


def test_json_lines():
    review = '{{"review_id": "r", "user_id": {u}, "business_id": "{p}", "text": "a, \\"b\\"", "date": "{local:%F %T}"}}'
    business = '{{"business_id": "{p}", "latitude": {lat}, "longitude": {lon}, "categories": ["{c}"], "hours": {{}}}}'
    files = {"review.json": lines(review) + '\n{"cut', "business.json": lines(business, rows=ROWS[:2])}
    check(read_city(convert(folder(files), "d").folder))
    assert pd.read_csv("dataset_atomic/d/rejects.csv")[["line", "cause"]].to_numpy().tolist() == [
        [5, "not a JSON object"]
    ]


@pytest.mark.parametrize("point", ["POINT ({lon} {lat})", "SRID=4326;POINT({lon} {lat})", "POINT Z ({lon} {lat} 3.5)"])
def test_staypoints(point):
    text = lines("{i},{u},{local},{utc},{p}," + point, "id,user_id,started_at,finished_at,location_id,geom")
    check(converted({"a.csv": text}), UNKNOWN)


@pytest.mark.parametrize(("character", "spelling"), [("\x01", r"\x01"), ("\x01", "^A"), ("~", "~"), (":", ":")])
def test_a_named_separator(cli, character, spelling):
    Path("a").write_text(lines(character.join(["{i}", "{u}", "{lat}", "{lon}", "{t}", "some words", "{p}"])))
    flags = {"separator": spelling, "columns": "user=2,latitude=3,longitude=4,time=5,place=7"}
    assert cli("stats", source="a", dataset="d", **flags)[0] == 0
    check(read_city(Path("dataset_atomic/d")), UNKNOWN)


def test_one_persons_export_and_a_table_of_places_that_has_times():
    places = lines("{p},{utc},{lat},{lon},{c}", "id,created_at,lat,lng,category", ROWS[:2])
    check(
        converted(
            {"visits.csv": lines("{u},{p},{t}", "user,spot_id,time"), "spots.csv": places + places.split("\n")[1]}
        )
    )
    for files in (
        {"mine.csv": lines("{i},{utc},{p},{lat},{lon}", "id,created_at,venue_id,lat,lng")},
        {"mine.csv": lines("{i},{utc},{p}", "id,created_at,venue_id"), "spots.csv": places},
    ):
        with pytest.raises(InputError, match=r"mine\.csv has no column for the user.*--one_user"):
            converted(files, overwrite=True)
        checkins = converted(files, overwrite=True, one_user=True).checkins
        assert checkins[["user_id", "item_id"]].to_numpy().tolist() == [["me", row[1]] for row in ROWS]


@pytest.mark.parametrize(
    ("files", "options", "message"),
    [
        ({"a.csv": own("{i}1")}, {}, "numbers such as 11.*around 1970"),
        ({"a.csv": own("1.33434E+09")}, {}, r"a time of 1\.33434E\+09: a spreadsheet has cut off"),
        ({"a.json": '[{"user": 7, "place": "a1", "time": 1334340000}]'}, {}, "not JSON Lines"),
        ({"a.csv": own("1879{i}")}, {}, "numbers such as 18791.*around 1970"),
        (
            {"a.csv": lines("{u},{p},{t},{lat},{lon}", "user,wo,wann,lat,x")},
            {},
            r"the place, the time, the longitude \(its columns are: user, wo, wann, lat, x\)",
        ),
        ({"a.csv": lines("{u},{p},{t}", "wer,wo,wann")}, {}, "first row is: wer, wo, wann.*user=A,place=B,time=C"),
        (
            {"a.csv": lines("{u},1{i}.0,{t}", "user,place,time"), "b.csv": lines("1{i},{lat},{lon}", "place,lat,lon")},
            {},
            r"not in the file of places.*'10\.0'.*b\.csv has ids such as '10'",
        ),
        ({"a.csv": own(), "b.csv": own().replace("user", "who")}, {}, r"b\.csv has no column for the user"),
        ({"a.csv": own()}, {"one_user": True}, "Leave --one_user out"),
        ({"a.csv": own()}, {"columns": "user=2,place=1,time=3"}, "Numbers are for a file without a header"),
        ({"a.csv": own()}, {"columns": "user=a,user=b"}, "two columns for the user"),
        ({"a.csv": own()}, {"place_columns": "latitude=north"}, "Unknown column"),
        ({"a.csv": own()}, {"separator": "::"}, "Give one character"),
    ],
)
def test_a_refusal_names_the_cause(files, options, message):
    with pytest.raises(InputError, match=message):
        converted(files, **options)


def test_a_folders_unreadable_checkins_are_never_skipped():
    with pytest.raises(InputError, match=r"b\.csv fits no known format"):
        convert(folder({"a.csv": own(), "b.csv": lines("{u},{p},{t}", "wer,wo,wann")}), "d")


def test_the_publishers_folder_of_tsmc2014_keeps_its_two_cities_users_apart():
    files = {"dataset_TSMC2014_NYC.txt": TSMC, "dataset_TSMC2014_readme.txt": "This data set, user, place and time"}
    check(read_city(convert(folder(files, "latin-1"), "d").folder))
    both = convert(folder({"dataset_TSMC2014_TKY.txt": TSMC.replace("a1", "t1")}, "latin-1"), "e")
    assert set(read_city(both.folder).checkins["user_id"]) == {"NYC-7", "NYC-8", "TKY-7", "TKY-8"}


def test_tsmc2014_saved_as_utf_8():
    check(converted({"a.txt": TSMC}))


def test_recboles_merged_files_are_named_as_such():
    header = "user_id:token\titem_id:token\ttimestamp:float\tlatitude:float\tlongitude:float\tnum_repeat:float"
    for rows, merged in ((ROWS, True), ([*ROWS, ROWS[0]], False)):
        Path("m.inter").write_text(lines("{u}\t{p}\t{t}\t{lat}\t{lon}\t2", header, rows))
        said = str(convert("m.inter", "d", overwrite=True))
        assert ("revisits are gone" in said, "not-merged" in said) == (merged, merged)


def test_convert_says_what_it_understood_and_keeps_unvisited_places():
    Path("visits.csv").write_text(lines("{u},{p},{utc:%F %T},5", "uid,poi,utc_time,stars"))
    rows = [*ROWS[:2], ("", "c3", "Gym", 40.72, -74.0, 0), ("", "far", "Gym", 48.1, 11.5, 0)]
    Path("places.csv").write_text(lines("{p},{lat},{lon},{c}", "id,lat,lng,category", rows), encoding="utf-8")
    made = convert(["visits.csv", "places.csv"], "d", bbox="40,-75,41,-73")
    assert str(made).splitlines()[1:9] == [
        "  visits.csv: 3 rows of check-ins",
        "    user = uid, place = poi, time = utc_time",
        "    Unused: stars",
        "    Times such as '2012-04-13 18:00:00' are read as UTC; local hours come from the coordinates.",
        "  places.csv: 4 rows of places",
        "    place = id, latitude = lat, longitude = lng, category = category",
        "  First check-in: user 7 at a1, on Fri 2012-04-13 14:00 local time (UTC-04:00).",
        "  Listed places that nobody has visited: 1, kept in unvisited.item.",
    ]
    check(read_city(made.folder))
    assert (made.folder / "unvisited.item").read_text().splitlines()[1:] == ["c3\t40.72\t-74\tGym"]


def test_atomic_files_without_offsets_get_them_from_the_coordinates():
    Path("dataset_atomic/d").mkdir(parents=True)
    Path("dataset_atomic/d/d.inter").write_text(lines("{u}\t{p}\t{t}", "user_id:token\titem_id:token\ttimestamp:float"))
    Path("dataset_atomic/d/d.item").write_text(
        lines("{p}\t{lat}\t{lon}", "item_id:token\tlatitude:float\tlongitude:float", ROWS[:2])
    )
    check(read_city(Path("dataset_atomic/d")), UNKNOWN)


def test_a_data_set_of_an_older_reader_opens_with_a_warning_and_overwrite_converts_it_again(cli, town_table):
    town_table.to_csv("a.csv", index=False)
    record = convert("a.csv", "d").folder / "source.json"
    record.write_text(json.dumps({k: v for k, v in json.loads(record.read_text()).items() if k != "reader_version"}))
    assert "An older release converted" in cli("stats", dataset="d", source="a.csv")[2]
    run("Popular", "d", source="a.csv", overwrite=True)
    assert "reader_version" in record.read_text()


@pytest.mark.parametrize("kind", ["float32", "float32[pyarrow]", "category"])
def test_float_ids_that_may_have_merged_are_refused(kind):
    ids = pd.Series([2**24, 2**24 + 1], dtype="float32").astype(kind)
    with pytest.raises(InputError, match=r"user ids .* too long to be exact"):
        convert(pd.DataFrame({"user": ids, "place": "p", "time": 1_600_000_000, "lat": 40.7, "lon": -74}), "d")


def test_a_nan_id_is_no_user():
    columns = {"user": [1.0, np.nan, 2.0], "place": ["p"] * 3, "time": [1.6e9] * 3, "lat": [40.7] * 3, "lon": [-74] * 3}
    pyarrow.parquet.write_table(pa.table(columns), "a.parquet")
    for source in ("a.parquet", pd.DataFrame(columns).astype({"user": object})):
        made = convert(source, "d", overwrite=True)
        assert (read_city(made.folder).checkins["user_id"].tolist(), made.rejected) == (["1", "2"], {"no user id": 1})


def test_too_many_rows_are_refused_before_they_are_read(monkeypatch):
    monkeypatch.setattr(sources, "MAX_ROWS", 1000)
    monkeypatch.delattr("recbole_poi.conversion.delimited._parse")
    Path("a.gz").write_bytes(gzip.compress(SNAP.encode() * 400))
    with pytest.raises(InputError, match=r"a\.gz has over 1,000 rows"):
        convert("a.gz", "d")

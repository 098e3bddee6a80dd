"""The same three check-ins in every format and spelling give the same atomic files."""

import bz2
import gzip
import lzma
import zipfile
from datetime import UTC, datetime, timedelta, timezone
from pathlib import Path

import pandas as pd
import pytest

from recbole_poi import InputError, convert
from recbole_poi.conversion.atomic import read_city

# user, place, category, latitude, longitude, UTC seconds; New York is 240 minutes behind.
ROWS = [
    ("7", "a1", "Café", 40.75, -73.98, 1334340000),
    ("7", "b2", "Bar", 40.7, -74.01, 1334430000),
    ("8", "a1", "Café", 40.75, -73.98, 1335900600),
]
EXPECTED = [[user, place, time, -240] for user, place, _, _, _, time in ROWS]
FOURSQUARE = "%a %b %d %H:%M:%S +0000 %Y"


def lines(pattern, header=None, rows=ROWS):
    body = [
        pattern.format(
            u=u, p=p, c=c, lat=lat, lon=lon, t=t, i=i, ms=1000 * t, serial=(t - 14400) / 86400 + 25569,
            utc=datetime.fromtimestamp(t, UTC), local=datetime.fromtimestamp(t, timezone(timedelta(hours=-4))),
        )
        for i, (u, p, c, lat, lon, t) in enumerate(rows)
    ]  # fmt: skip
    return "\n".join([header, *body] if header else body) + "\n"


def own(time="{local:%Y-%m-%d %H:%M:%S}", name="time"):
    return lines("{u},{p}," + time + ",{lat},{lon},{c}", f"user,place,{name},lat,lon,category")


def converted(files, encoding_used="utf-8", **options):
    for name, text in files.items():
        Path(name).write_bytes(text.encode(encoding_used))
    return read_city(convert(list(files), "d", **options).folder)


def check(city, categories=("Café", "Bar")):
    assert city.checkins.iloc[:, :4].to_numpy().tolist() == EXPECTED
    assert city.places.iloc[:, :4].to_numpy().tolist() == [
        ["a1", 40.75, -73.98, categories[0]],
        ["b2", 40.7, -74.01, categories[1]],
    ]


TSMC = lines("{u}\t{p}\tx\t{c}\t{lat}\t{lon}\t-240\t{utc:" + FOURSQUARE + "}")
SNAP = lines("{u}\t{utc:%Y-%m-%dT%H:%M:%SZ}\t{lat}\t{lon}\t{p}", rows=ROWS[::-1])
FORMATS = {
    "kaggle": {
        "a.csv": lines(
            "{u},{p},x,{c},{lat},{lon},-240,{utc:" + FOURSQUARE + "}",
            "userId,venueId,venueCategoryId,venueCategory,latitude,longitude,timezoneOffset,utcTimestamp",
        )
    },
    "foursquare_global": {
        "pois.txt": lines("{p}\t{lat}\t{lon}\t{c}\tUS", rows=ROWS[:2]),
        "checkins.txt": lines("{u}\t{p}\t{utc:" + FOURSQUARE + "}\t-240"),
    },
    "getnext": {
        "a.csv": lines(
            "{u},{p},{c},{lat},{lon},-240,{utc},{local:%F %T}+00:00,{u}_1",
            "user_id,POI_id,POI_catname,latitude,longitude,timezone,UTC_time,local_time,trajectory_id",
        )
    },
    "getnext california": {
        "a.csv": lines(
            "{u},{p},{c},{lat},{lon},{utc:%F %T},{u}_1",
            "user_id,POI_id,POI_catname,latitude,longitude,checkin_time,trajectory_id",
        )
    },
    "massive_steps": {
        "a.csv": lines(
            "t{u},{u},{p},{lat},{lon},Name,{c},9,1.0,2.0,{utc:%F %T}",
            "trail_id,user_id,venue_id,latitude,longitude,name,venue_category,venue_category_id,"
            "venue_city_latitude,venue_city_longitude,timestamp",
        )
    },
    "weeplaces": {
        "a.csv": lines("{u},{p},{utc:%FT%T},{lat},{lon},NY,{c}", "userid,placeid,datetime,lat,lon,city,category")
    },
    "libcity": {
        "a.dyna": lines("{i},trajectory,{utc:%FT%TZ},{u},{p}", "dyna_id,type,time,entity_id,location"),
        "a.geo": lines('{p},Point,"[{lon},{lat}]",{c}', "geo_id,type,coordinates,venue_category_name", ROWS[:2]),
    },
    "recbole": {
        "a.inter": lines(
            "{u}\t{p}\t-240\t{t}", "user_id:token\tvenue_id:token\ttimezone_offset:float\ttimestamp:float"
        ),
        "a.item": lines(
            "{p}\t{c}\t{lat}\t{lon}", "venue_id:token\tvenue_category_name:token\tlatitude:float\tlongitude:float"
        ),
    },
    "table and places": {
        "visits.csv": lines("{i},{u},{p},{t}", "id,User ID,Place ID,Timestamp"),
        "places.csv": lines("{p},{lat},{lon},{c}", "ID,Lat,Lng,Category", ROWS[:2]),
    },
}


@pytest.mark.parametrize("name", FORMATS)
def test_format_is_recognised(name):
    check(converted(FORMATS[name]))
    assert convert(list(FORMATS[name]), "e").formats == [name.split()[0]]


def test_tsmc2014_is_latin_1():
    check(converted({"a.txt": TSMC}, "latin-1"))


@pytest.mark.parametrize(
    "text",
    [
        SNAP,
        lines(
            "{u}\t{p}\t{t}\t{lat}\t{lon}",
            "user_id:token\titem_id:token\ttimestamp:float\tlatitude:float\tlongitude:float",
        ),
    ],
)
def test_gowalla_has_no_categories(text):
    check(converted({"a.txt": text}), ["unknown"] * 2)


SAVED_OTHERWISE = {
    "semicolons and decimal commas": own().replace(",", ";").replace("40.", "40,").replace("-73.", "-73,"),
    "pipes": own().replace(",", "|"),
    "tabs": own().replace(",", "\t"),
    "windows": "\ufeff" + own().replace("\n", "\r\n"),
    "old mac": own().replace("\n", "\r"),
    "no last newline": own().rstrip(),
    "title": "Check-ins, April\nExported 2012-05-02\n\n" + own(),
    "separator hint": "sep=,\n" + own(),
    "empty rows": own().replace("\n", "\n\n,,,,,\n  \n"),
    "padded": own().replace(",", " , "),
    "trailing separator": own().replace("\n", ",\n"),
    "trailing separator in rows only": own().replace("Café\n", "Café,\n"),
    "quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in own().splitlines()),
    "padded and quoted": "".join('"' + line.replace(",", '", "') + '"\n' for line in own().splitlines()),
    "upper-case header": own().replace("user,place,time,lat", "USER,Place,TIME,LAT"),
    "full-width digits": own().replace("40.75", "４０.７５"),
    "header repeated": own() + own().splitlines()[0],
    "date and time apart": own("{local:%d.%m.%Y},{local:%H:%M}", "Date,Time"),
    "zone names": own("{local:%F %T},America/New_York", "time,timezone"),
    "offset in hours": own("{local:%F %T},-4", "time,utc_offset"),
    "offset with a colon": own("{local:%F %T},-04:00", "time,utc_offset"),
    "utc by name": own("{utc:%F %T}", "time_utc"),
}
TIMES = [
    *("{t}", "{t}.0", "{ms}", "{serial}", "{local:%Y%m%d%H%M%S}", "{local:%FT%T%z}", "{local}", "{utc:%F %T} UTC"),
    *("{utc:%FT%T}.000Z", "{local:%d/%m/%Y %H:%M}", "{local:%m/%d/%Y %I:%M:%S %p}", "{local:%m/%d/%y %H:%M}"),
    *("{local:%Y/%m/%d %H:%M}", "{local:%d %b %Y %H:%M}", '"{local:%B %d, %Y %I:%M %p}"', "{local:%d-%b-%y %H:%M}"),
    '"{utc:%a, %d %b %Y %H:%M:%S} GMT"',
]


@pytest.mark.parametrize("text", [*SAVED_OTHERWISE.values(), *map(own, TIMES)], ids=[*SAVED_OTHERWISE, *TIMES])
def test_a_table_as_people_save_it(text):
    check(converted({"a.csv": text}))


@pytest.mark.parametrize(
    "text",
    [
        SNAP.replace("18:00:00Z", "23:30:00+05:30"),
        "\ufeff" + SNAP,
        "Gowalla export\n\n" + SNAP,
        SNAP.replace("\t", ","),
        SNAP.replace("\t", " "),
    ],
)
def test_a_file_without_a_header_as_people_save_it(text):
    check(converted({"a.txt": text}), ["unknown"] * 2)


@pytest.mark.parametrize(("suffix", "module"), [(".gz", gzip), (".xz", lzma), (".bz2", bz2)])
def test_compressed(suffix, module):
    Path("a" + suffix).write_bytes(packed := module.compress(own().encode()))
    check(read_city(convert("a" + suffix, "d").folder))
    Path("cut" + suffix).write_bytes(packed[:-12])
    with pytest.raises(InputError, match=f"Cannot read cut{suffix}"):
        convert("cut" + suffix, "e")


def test_zip_workbook_parquet_and_dataframe():
    Path("a.csv").write_text(own(), encoding="utf-8")
    frame = pd.read_csv("a.csv", parse_dates=["time"])
    with zipfile.ZipFile("a.zip", "w") as archive:
        archive.write("a.csv")
    with pd.ExcelWriter("a.xlsx") as book:
        pd.DataFrame({"Notes": ["none"]}).to_excel(book, sheet_name="Notes")
        frame.to_excel(book, sheet_name="Visits", index=False, startrow=2, startcol=1)
    zoned = frame.assign(time=frame["time"].dt.tz_localize("America/New_York"), user=frame["user"].astype(float))
    zoned.to_parquet("a.parquet")
    for source in ("a.zip", "a.xlsx", "a.parquet", frame, zoned, frame.set_index("user")):
        check(read_city(convert(source, "d", overwrite=True).folder))


def test_columns_encoding_and_zone_can_be_named():
    text = own("{utc:%H.%M %d%m%Y}").replace("user,place,time", "wer,wo,wann")
    options = {"columns": "user=WER,place=wo,time=wann", "timezone": "UTC", "time_format": "%H.%M %d%m%Y"}
    with pytest.raises(InputError, match=r"a\.csv.*--encoding"):
        converted({"a.csv": text}, "cp1252", **options)
    check(converted({"a.csv": text}, "utf-16", encoding="utf-16", **options))


def test_columns_by_number():
    text = lines("{c},{t},{p},{u},{lon},{lat}")
    check(converted({"a.csv": text}, columns="category=1,time=2,place=3,user=4,longitude=5,latitude=6"))


def test_files_named_for_splits_are_those_splits():
    header, *rows = own().splitlines()
    files = {f"city_{name}.csv": f"{header}\n{row}\n" for name, row in zip(["train", "val", "test"], rows, strict=True)}
    assert converted(files).checkins["split"].tolist() == ["train", "valid", "test"]

"""A clock that is hours off is caught, and the mend that the message names is the right one."""

import re

import numpy as np
import pandas as pd
import pytest

from recbole_poi import InputError, convert, stats
from recbole_poi.conversion.atomic import read_city
from recbole_poi.conversion.rhythm import busy_night

BY_HOUR = np.array([3, 2, 1, 0.5, 0.5, 1, 2, 4, 6, 6, 5, 5, 6, 6, 5, 5, 5, 6, 7, 7, 6, 5, 4, 3])
JUNE = 1622520000  # midnight in New York


def city(rows=3000, by_hour=BY_HOUR, seed=0):
    random = np.random.default_rng(seed)
    hour = random.choice(24, rows, p=by_hour / by_hour.sum())
    time = JUNE + 86400 * random.integers(100, size=rows) + 3600 * hour + random.integers(3600, size=rows)
    return pd.DataFrame({"user": random.integers(50, size=rows), "place": 1, "time": time, "lat": 40.7, "lon": -74.0})


def advice(table, **options):
    with pytest.raises(
        InputError, match=r"looks hours off.*quiet hours are \d\d:00 to.*--shift_hours=0 keeps"
    ) as error:
        convert(table, "d", **options)
    return str(error.value)


def times(table, **options):
    return sorted(read_city(convert(table, "d", overwrite=True, **options).folder).checkins["timestamp"])


@pytest.mark.parametrize("off", [-8, -4, 4, 9, 12])
def test_the_named_shift_restores_the_times(off):
    wrong = city().assign(time=lambda table: table["time"] + 3600 * off)
    shift = int(re.search(r"--shift_hours=(-?\d+) would", advice(wrong))[1])
    assert (shift + off) % 24 == 0
    assert times(wrong, shift_hours=-off) == sorted(city()["time"])


def test_utc_without_a_mark_is_told_to_name_its_zone():
    wrong = city().assign(time=lambda table: pd.to_datetime(table["time"], unit="s"))
    assert "--timezone=UTC would" in advice(wrong)
    assert times(wrong, timezone="UTC") == sorted(city()["time"])


def test_nightlife_keeps_its_clock_and_a_wrong_shift_gets_a_warning():
    owls = city(by_hour=np.roll(BY_HOUR, 10))
    assert times(owls, shift_hours=0) == sorted(owls["time"])
    assert "--shift_hours=0 may be right" in str(convert(city(), "e", shift_hours=8))


def test_one_wrong_file_among_right_ones_is_named():
    city(30_000).to_csv("right.csv", index=False)
    city(by_hour=np.roll(BY_HOUR, 8)).to_csv("wrong.csv", index=False)
    assert "clock of wrong.csv" in advice(["right.csv", "wrong.csv"])


def test_files_too_small_to_tell_are_checked_together():
    assert "clock of these files" in advice([city(100, np.roll(BY_HOUR, 8), seed) for seed in range(10)])


@pytest.mark.parametrize("rows", [200, 500, 5000])
def test_data_without_a_rhythm_passes(rows):
    for seed in range(200):
        table = city(rows, np.ones(24), seed)
        assert busy_night(table["user"].to_numpy(), table["time"].to_numpy()) is None


def test_few_rows_one_persons_burst_and_dates_alone_pass():
    burst = city(by_hour=np.eye(24)[3]).assign(user=0, time=lambda table: JUNE + table["time"] % 86400 - 4 * 3600)
    dates = city().assign(time=lambda table: table["time"] // 86400 * 86400, lat=48.1, lon=11.5)
    for table in (city(150, np.roll(BY_HOUR, 8)), pd.concat([city(), burst]), dates):
        assert convert(table, "d", overwrite=True).checkins > 100


def test_atomic_files_made_elsewhere_get_a_warning(caplog):
    (convert(city(by_hour=np.roll(BY_HOUR, -8)), "d", shift_hours=0).folder / "source.json").unlink()
    stats("d")
    assert "looks hours off" in caplog.text


@pytest.mark.parametrize("name", ["gowalla_nyc.txt.gz", "foursquare_nyc.txt.xz"])
def test_real_cities_are_caught_when_four_to_nine_hours_off(real_data, name):
    checkins = read_city(convert(real_data / name, "d").folder).checkins
    user, local = pd.factorize(checkins["user_id"])[0], checkins["timestamp"] + 60 * checkins["timezone_offset"]
    for off in (*range(-9, -3), *range(4, 10)):
        assert busy_night(user, local.to_numpy() + 3600 * off).shift == -off

from pathlib import Path

import pytest
from test_formats import ROWS, SNAP, converted, lines, own

from recbole_poi import convert, stats


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        (own() + own().partition("\n")[2], 3),
        (lines("{u},{p},{t},{lat},{lon}", "user_id,item_id,timestamp,lat,lon", ROWS * 2), 3),
        (SNAP * 2, 6),
        (lines("{u},{p},{local:%F},{lat},{lon}", "user,place,date,lat,lon", ROWS * 2), 6),
        (lines("{u},{p},{local:%Y%m%d},{lat},{lon}", "user,place,date,lat,lon", ROWS * 2), 6),
    ],
    ids=["own table", "own table with RecBole's names", "benchmark", "dates alone", "dates as digits"],
)
def test_repeats_within_a_file_and_the_same_file_twice(text, kept):
    for name in ("a", "b"):
        Path(name).write_text(text, encoding="utf-8")
    for files in (["a"], ["a", "b"]):
        made = convert(files, "d", overwrite=True)
        assert (made.checkins, made.duplicates, stats("d").duplicates) == (kept, 6 * len(files) - kept, kept - 3)
        assert convert(files, "d", overwrite=True, keep_duplicates=True).checkins == 6 * len(files)
    assert f"Dropped {12 - kept} duplicate rows" in str(made)


def test_a_repeat_at_midnight_among_times_of_day_is_dropped():
    assert len(converted({"a.csv": own() + "9,a1,2012-05-01 00:00:00,40.75,-73.98,\n" * 2}).checkins) == 4


def test_a_row_in_train_and_in_test_stays_in_train():
    header, first, second, third = own().splitlines()
    city = converted({"test.csv": f"{header}\n{second}\n{third}\n", "train.csv": f"{header}\n{first}\n{second}\n"})
    assert city.checkins["split"].tolist() == ["train", "train", "test"]

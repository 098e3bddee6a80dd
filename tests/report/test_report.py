import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import recbole_poi
from recbole_poi import InputError
from recbole_poi.report.breakdowns import BREAKDOWNS, groups_of
from recbole_poi.report.plots import row_groups
from recbole_poi.training.significance import holm

ODD = "=[a] \\b $c^2_~#{x}% & <東|é>"
ROWS = {
    "Markov": {"model": "UserMarkov", "latex": r"\textsc{Markov}$_1$"},
    "Frequency": {"model": "UserFrequency"},
    ODD: {"model": "Popular"},
}


@pytest.fixture(scope="module")
def compared(town, tmp_path_factory):
    asked = {"reference": "frequency", "test_metric": "Acc@5", "table_metrics": "Acc@1,Acc@5,NDCG@20,MRR"}
    with pytest.warns(UserWarning, match="Glyph"):
        return recbole_poi.compare(variants=ROWS, **town, **asked, output=tmp_path_factory.mktemp("out"))


def ranks_of(compared, index):
    return pd.read_csv(compared.entries[index].folder / "ranks.csv")


def test_ranks_describe_each_target():
    """One user with eight check-ins a kilometre apart, of which the last two are test."""
    hours = np.array([0, 1, 2, 50, 51, 100, 130, 131])
    table = pd.DataFrame(
        {"user": "u", "place": list("abacabad"), "time": pd.Timestamp("2020-01-06 08:00") + pd.to_timedelta(hours, "h")}
    )
    table = table.assign(latitude=10 + table["place"].map("abcd".index) / 111.195, longitude=20.0)
    found = recbole_poi.run("Popular", "d", source=table, protocol="per_user", eval_args={"split": {"RS": [5, 1, 2]}})
    assert pd.read_csv(found.folder / "ranks.csv")[list(BREAKDOWNS)].to_numpy().tolist() == [
        [5, 0, 6, 3, 18, 1],
        [5, 1, 7, 0, 19, 3],
    ]


def test_groups_are_about_equal_and_keep_equal_values_together():
    group, names = groups_of(pd.Series([0] * 5 + [1, 2, 3, 4, 9], name="history_length"))
    assert (group.tolist(), names) == ([0] * 5 + [1, 2, 2, 3, 3], ["0", "1", "2–3", "4–9"])
    assert groups_of(pd.Series([0.0, 0.3, 12], name="distance_km"))[1] == ["<0.1", "0.1–0.5", "10+"]
    assert groups_of(pd.Series([23, 4, 7], name="hour"))[1] == ["4-7h", "20-23h"]


def test_each_breakdown_adds_up_to_the_whole_and_follows_from_the_ranks(compared):
    table = pd.read_csv(compared.folder / "breakdown.csv").query("model == 'Markov' and metric == 'recall@5'")
    assert table["breakdown"].unique().tolist() == list(BREAKDOWNS)
    for _, part in table.groupby("breakdown"):
        assert part["targets"].sum() == 60
        assert np.average(part["value"], weights=part["targets"]) == pytest.approx(compared.summary["test recall@5"][0])
    evening, found = ranks_of(compared, 0).query("16 <= hour < 20"), table.query("group == '16-19h'").iloc[0]
    hit = evening["rank"] <= 5
    by_user = (hit - hit.mean()).groupby(evening["user_id"]).sum()
    error = by_user.std() * len(by_user) ** 0.5 / len(hit)
    assert found[["value", "users", "standard_error"]].tolist() == pytest.approx([hit.mean(), len(by_user), error])


def test_the_reference_and_the_metric_of_the_test_are_the_users(compared):
    summary = compared.summary
    assert summary["reference"].tolist() == [False, True, False]
    difference = (ranks_of(compared, 2)["rank"] <= 5).astype(float) - (ranks_of(compared, 1)["rank"] <= 5)
    by_user = (difference - difference.mean()).groupby(ranks_of(compared, 1)["user_id"]).sum()
    t = difference.mean() / (by_user.std() * len(by_user) ** 0.5 / 60)
    assert summary["p_value"][2] == pytest.approx(2 * stats.t.sf(abs(t), len(by_user) - 1))
    assert summary["p_holm"][2] == pytest.approx(2 * summary["p_value"][2])
    assert "p tests Acc@5 against Frequency" in str(compared)


def test_holm():
    corrected = holm(pd.Series([0.04, np.nan, 0.01, 0.03, 0.6]))
    assert corrected.tolist() == pytest.approx([0.09, np.nan, 0.04, 0.09, 0.6], nan_ok=True)


def test_the_papers_table_marks_the_best_the_second_and_the_differences(compared):
    text = (compared.folder / "paper.tex").read_text(encoding="utf-8")
    assert re.findall(r"\{c\}\{(.*?)\}", text) == ["town", "Acc@1", "Acc@5", "NDCG@20", "MRR"]
    markov, frequency, popular = (line.split(" & ") for line in text.split("\\midrule\n")[1].splitlines())
    one, other, last = compared.summary["test mrr"]
    assert other > one > last
    assert (markov[0], markov[7], frequency[7]) == (
        ROWS["Markov"]["latex"],
        rf"\underline{{{one:.4f}}}",
        rf"\textbf{{{other:.4f}}}",
    )
    assert popular[4].count("*") == sum(compared.summary["p_holm"][2] < level for level in (0.05, 0.01, 0.001)) > 0
    assert f"${100 * (other / one - 1):+.1f}\\%$" in text.split("Improvement &")[1]
    assert "the reference (Frequency)" in text


@pytest.mark.skipif(not (shutil.which("pdflatex") and shutil.which("pdffonts")), reason="needs TeX and poppler")
def test_the_tables_compile_and_the_papers_fits_two_columns_without_type_3_fonts(compared):
    for name in ("comparison", "paper"):
        body = (compared.folder / f"{name}.tex").read_text(encoding="utf-8")
        start = r"\documentclass[twocolumn]{article}\usepackage{booktabs}\begin{document}Text."
        Path("main.tex").write_text(f"{start}\n{body}\\end{{document}}", encoding="utf-8")
        log = subprocess.run(["pdflatex", "-halt-on-error", "main.tex"], capture_output=True, check=True).stdout
    assert b"Overfull" not in log
    assert b"Type 3" not in subprocess.run(["pdffonts", "main.pdf"], capture_output=True, check=True).stdout


def test_the_plots_embed_no_type_3_font(compared):
    plots = (compared.folder / "breakdown.pdf").read_bytes()
    assert b"/CIDFontType2" in plots
    assert b"/Type3" not in plots


@pytest.mark.pictures
def test_many_rows_are_plotted_a_few_at_a_time_beside_the_reference(town):
    found = recbole_poi.compare(variants={f"row {n}": {"model": "Popular"} for n in range(8)}, **town)
    groups = [[row.label[-1] for row in rows] for rows in row_groups(found.tasks[0])]
    assert groups == [list("01234"), list("0567")]


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"reference": "Poplar"}, "Did you mean 'Popular'"),
        ({"reference": "GSBPL", "sweep": "epochs=1,2"}, "fits several rows"),
        ({"test_metric": "Recall"}, "--test_metric cannot take"),
        ({"table_metrics": "Acc@1,Gini@5"}, "--table_metrics cannot take"),
        ({"sweep": ["epochs=1,2", "epochs=3"]}, "given twice for epochs"),
        ({"sweep": {"epochs": range(1, 50), "embedding_size": range(1, 50)}}, "the limit is 1,000"),
    ],
)
def test_a_wrong_wish_stops_before_any_run(town, asked, message):
    with pytest.raises(InputError, match=message):
        recbole_poi.compare("Popular,GSBPL", **town, **asked)
    assert not Path("runs").exists()

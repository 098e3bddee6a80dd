"""Every link in the docs, and every page or shipped file that the code names, leads somewhere."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("dataset_atomic/*.md")]


def anchors(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links(page):
    for link in re.findall(r"\]\((?!http)([^)]+)\)", page.read_text(encoding="utf-8")):
        file, _, anchor = link.partition("#")
        target = page.parent / file if file else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_named_files_exist():
    files = [
        *PAGES,
        *ROOT.glob("recbole_poi/**/*.py"),
        *ROOT.glob("benchmarks/*.py"),
        *ROOT.glob("properties/**/*.yaml"),
    ]
    pattern = r"\b(?:docs|properties)/[\w/-]+\.(?:md|yaml|py|hyper)"
    named = {name for file in files for name in re.findall(pattern, file.read_text(encoding="utf-8"))}
    assert "docs/runs.md" in named
    assert {name for name in named if not (ROOT / name).exists()} == set()

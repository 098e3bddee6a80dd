import gzip
import hashlib
import threading
import zipfile
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import pytest

from recbole_poi import InputError, stats
from recbole_poi.conversion.public import PUBLIC, Publication
from recbole_poi.files import sha256

SNAP = "".join(f"0\t2010-10-{day}T10:00:00Z\t30.2\t-97.7\t5\n" for day in range(10, 22)).encode()


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    (site := tmp_path / "site").mkdir()
    with zipfile.ZipFile(site / "cities.zip", "w") as archive:
        archive.writestr("cities/NYC.txt", SNAP)
    (site / "all.txt.gz").write_bytes(gzip.compress(SNAP))
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=site)) as http:
        threading.Thread(target=http.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{http.server_port}"
        for name, publication in {
            "nyc": Publication(f"{url}/cities.zip", sha256(site / "cities.zip"), "cities/NYC.txt"),
            "brightkite": Publication(f"{url}/all.txt.gz", hashlib.sha256(SNAP).hexdigest(), hash_unpacked=True),
            "gowalla": Publication(f"{url}/all.txt.gz", "0" * 64),
            "tky": Publication(f"{url}/gone.zip", "0" * 64, "gone/TKY.txt"),
        }.items():
            monkeypatch.setitem(PUBLIC, name, publication)
        yield
        http.shutdown()


@pytest.mark.parametrize("name", ["nyc", "brightkite"])
def test_a_named_set_is_downloaded_and_gets_its_defaults(server, name):
    found = stats(name)
    assert found.counts["checkins"].tolist() == [12, 12]
    assert found.label == f"{name}, protocol per_user"


@pytest.mark.parametrize(("name", "cause"), [("gowalla", "checksum"), ("tky", "HTTPError")])
def test_a_failed_download_says_what_to_do_and_leaves_nothing(server, name, cause):
    with pytest.raises(InputError, match=f"{cause}.*{PUBLIC[name].file}.*dataset_atomic.*--dataset=demo"):
        stats(name)
    assert {path.name for path in Path("dataset_atomic").iterdir()} <= {".lock"}


def test_a_saved_file_comes_before_a_download(server):
    Path("dataset_atomic").mkdir()
    Path("dataset_atomic/TKY.txt").write_bytes(SNAP)
    assert stats("tky").counts["checkins"].tolist() == [12, 12]

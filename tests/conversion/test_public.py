import gzip
import hashlib
import threading
import time
import zipfile
from functools import partial
from http.server import BaseHTTPRequestHandler, HTTPServer, SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from recbole_poi import InputError, stats
from recbole_poi.conversion import download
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


BIG = SNAP * 1000


class Unreliable(BaseHTTPRequestHandler):
    """Its path says how it fails."""

    def do_GET(self):
        self.server.asked.append((self.path, start := int(self.headers.get("Range", "=0-").split("=")[1][:-1])))
        if self.path == "/down":
            return self.send_error(503)
        if self.path == "/hangs":
            return time.sleep(0.5)
        start *= self.path != "/no-ranges"
        body = b"Sign in" if self.path == "/wrong" else BIG[start:]
        self.send_response(206 if start else 200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        breaks = self.path == "/stalls" or (self.path == "/no-ranges" and len(self.server.asked) == 1)
        self.wfile.write(body[:70_000] if breaks else body)
        return time.sleep(0.3 * (self.path == "/stalls"))


@pytest.fixture
def fetch(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(download, "_TIMEOUT_SECONDS", (5, 0.2))
    monkeypatch.setattr(download, "_PAUSE_SECONDS", 0)
    with ThreadingHTTPServer(("127.0.0.1", 0), Unreliable) as http:
        threading.Thread(target=http.serve_forever, args=(0.01,), daemon=True).start()

        def from_paths(*paths):
            first, *mirrors = (f"http://127.0.0.1:{http.server_port}/{path}" for path in paths)
            http.asked = []
            monkeypatch.setitem(PUBLIC, "nyc", Publication(first, hashlib.sha256(BIG).hexdigest(), mirrors=mirrors))
            assert stats("nyc").counts["checkins"].iloc[0] == 12_000
            return http.asked

        yield from_paths
        http.shutdown()


def test_a_download_goes_on_from_where_it_stalled(fetch):
    starts = [start for _, start in fetch("stalls")]
    assert len(starts) > 4
    assert starts == sorted(set(starts))


def test_a_host_without_ranges_sends_the_whole_file_again(fetch):
    assert len(fetch("no-ranges")) == 2


@pytest.mark.parametrize("first", ["down", "hangs", "wrong"])
def test_the_second_source_is_used_at_once(fetch, first):
    assert fetch(first, "good") == [(f"/{first}", 0), ("/good", 0)]


def test_hosts_that_stay_down_are_given_up(fetch):
    with pytest.raises(InputError, match=r"HTTPError 503.*checksum is wrong"):
        fetch("down", "wrong")

"""Fetching one file from hosts that stall, drop the line or are down."""

import logging
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from urllib.parse import urlsplit

import requests
from tqdm import tqdm

from recbole_poi.files import naming
from recbole_poi.printing import shows_bars

_ROUNDS = 3  # in which no source sends anything new
_PAUSE_SECONDS = 1.0
_TIMEOUT_SECONDS = (5, 15)  # to connect, and between any two pieces

logger = logging.getLogger(__name__)


class DownloadFailed(Exception):
    pass


def download(urls: Sequence[str], scratch: Path, is_right: Callable[[Path], bool]) -> Path:
    """Try the sources in turn, round after round, each from where it broke off. Returns the file, in `scratch`."""
    parts = {url: scratch / f"part-{index}" for index, url in enumerate(urls)}
    furthest, faults, idle_rounds = 0, {}, 0
    while parts and idle_rounds < _ROUNDS:
        time.sleep(idle_rounds * _PAUSE_SECONDS)
        idle_rounds += 1
        for url, part in list(parts.items()):
            logger.info("Downloading %s", url)
            try:
                _fetch_rest(url, part)
                if is_right(part):
                    return part
                fault, passing = "its checksum is wrong", False
            except requests.RequestException as error:
                status = getattr(error.response, "status_code", None)
                fault, passing = f"{type(error).__name__} {status or ''}".strip(), status not in (401, 403, 404, 410)
            faults[url] = f"{urlsplit(url).hostname}: {fault}"
            logger.warning("That failed (%s).", fault)
            if not passing:
                del parts[url]
            elif part.stat().st_size > furthest:
                furthest, idle_rounds = part.stat().st_size, 0
    raise DownloadFailed("; ".join(faults.values()))


def _fetch_rest(url: str, part: Path) -> None:
    with part.open("ab") as file:
        headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={file.tell()}-"} if file.tell() else {})
        with requests.get(url, headers=headers, stream=True, timeout=_TIMEOUT_SECONDS) as response:
            response.raise_for_status()
            if response.status_code != requests.codes.partial_content:  # it sends the whole file again
                file.truncate(0)
            size = int(response.headers.get("Content-Length", 0)) or None
            with tqdm(total=size, unit="B", unit_scale=True, ncols=100, disable=not shows_bars()) as bar, naming(part):
                for piece in response.iter_content(1 << 16):
                    bar.update(file.write(piece))
            if getattr(response.raw, "length_remaining", 0):  # urllib3 before 2 lets a dropped line pass
                raise requests.ConnectionError

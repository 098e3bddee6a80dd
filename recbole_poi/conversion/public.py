"""The named public data sets, and getting their publishers' files."""

import gzip
import zipfile
import zlib
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from recbole_poi.errors import InputError
from recbole_poi.files import sha256


@dataclass(frozen=True)
class Publication:
    url: str
    sha256: str
    member: str | None = None  # the file inside a zip archive
    hash_unpacked: bool = False  # `sha256` is that of the file inside the .gz
    mirrors: tuple[str, ...] = ()

    @property
    def file(self) -> str:
        return self.url.rsplit("/", 1)[1]

    @property
    def unpacked(self) -> str:
        return Path(self.member).name if self.member else Path(self.file).stem

    def matches(self, path: Path) -> bool:
        with suppress(gzip.BadGzipFile, EOFError, zlib.error):
            return sha256(path, gzip.open if self.hash_unpacked else open) == self.sha256
        return False


def _tsmc2014(city: str) -> Publication:
    return Publication(
        "http://www-public.imtbs-tsp.eu/~zhang_da/pub/dataset_tsmc2014.zip",
        "cbe3fdab373d24b09b5fc53509c8958c77ff72b6c1a68589ce337d4f9a80235b",
        f"dataset_tsmc2014/dataset_TSMC2014_{city}.txt",
        mirrors=(  # linked from its author's page
            "https://drive.usercontent.google.com/download?id=1VE67jfSN-GV6fkCfuyBEQJzk_qy-SfOk&export=download&confirm=t",
        ),
    )


PUBLIC = {
    "nyc": _tsmc2014("NYC"),
    "tky": _tsmc2014("TKY"),
    "gowalla": Publication(
        "https://snap.stanford.edu/data/loc-gowalla_totalCheckins.txt.gz",
        "c1c3e19effba649b6c89aeab3c1f9459fad88cfdc2b460fc70fd54e295d83ea0",
    ),
    "brightkite": Publication(
        "https://snap.stanford.edu/data/loc-brightkite_totalCheckins.txt.gz",
        "b51086d6a5a0099820c5eb096124298931cf6e92f6df2297c2aa21394f59bf7a",
        hash_unpacked=True,
    ),
}


def publisher_file(name: str, data_path: Path, scratch: Path) -> Path:
    """The check-in file of a public data set: saved in `data_path`, packed or not, or else downloaded there."""
    publication = PUBLIC[name]
    for saved in filter(None, [publication.unpacked, publication.member]):
        if (data_path / saved).is_file():
            return data_path / saved
    path = data_path / publication.file
    if not path.is_file():
        _download(name, publication, data_path, scratch)
    if publication.member is None:
        return path
    try:
        with zipfile.ZipFile(path) as archive:
            return Path(archive.extract(publication.member, scratch))
    except (zipfile.BadZipFile, KeyError) as error:
        raise InputError(f"{path} is not the publisher's archive ({error}). Delete it, and run again.") from None


def _download(name: str, publication: Publication, data_path: Path, scratch: Path) -> None:
    from recbole_poi.conversion.download import DownloadFailed, download

    urls = (publication.url, *publication.mirrors)
    try:
        download(urls, scratch, publication.matches).replace(data_path / publication.file)
    except DownloadFailed as faults:
        raise InputError(
            f"Could not download {name} ({faults}). Get {publication.file} from {' or '.join(urls)}, save it in "
            f"{data_path}, and run again. To try the package without a network, use --dataset=demo."
        ) from None

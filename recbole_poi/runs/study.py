"""The folder of a comparison or a search: our reports, and under `runs/` the runs behind them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from recbole_poi.errors import InputError
from recbole_poi.files import PathLike
from recbole_poi.ownership import MarkedFolder, check_not_inputs
from recbole_poi.runs.folder import RunFolder, exclusive, new_folder

RUNS = "runs"
_IN_FORMAT_1 = {"comparison.csv", "comparison.md", "comparison.tex", "report.html", "sweep.csv", "sweep.pdf"}
_IN_FORMAT_1 |= {"trials.csv", "best.yaml"}


@contextmanager
def study_folder(
    output: PathLike | None, label: str, names: Sequence[str], inputs: Sequence[Path]
) -> Iterator[MarkedFolder]:
    """Hold the folder, once it is sure that writing `names` there loses nothing. The first is always written."""
    folder = MarkedFolder(Path(output).expanduser() if output else new_folder(label))
    check_not_inputs([folder.path / name for name in names], inputs)
    with exclusive(folder.path):
        if names[0] not in folder.hashes() and _is_of_format_1(folder.path, names[0]):
            for name in set(names) & _IN_FORMAT_1:
                folder.adopt(name, folder.path / name)
        folder.check(names)
        yield folder


def _is_of_format_1(path: Path, first: str) -> bool:
    """Such a study has no mark, and is known by its first file and by runs that are named for a hash."""
    for run in path.glob(f"{RUNS}/*-{'[0-9a-f]' * 10}") if (path / first).is_file() else ():
        with suppress(InputError):
            if RunFolder(run).manifest()["format_version"] == 1:
                return True
    return False

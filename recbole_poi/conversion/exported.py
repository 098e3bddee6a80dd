"""`export.json`: the mark of a folder that `export` wrote, and what reading it back has to know."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field, ValidationError

EXPORT = "export.json"


class ExportRecord(BaseModel):
    exported_by: Literal["recbole-poi"]
    task: str  # in words
    layout: str
    protocol: Literal["trajectory", "given"]  # under which its split gives the same targets
    files: list[str] = Field(min_length=1)
    data: list[str] = Field(min_length=1)  # those that hold every check-in and place once, in order

    def is_within_its_folder(self) -> bool:
        return all(name == Path(name).name and name not in ("", "..") for name in self.files + self.data)


def export_in(folder: Path) -> ExportRecord | None:
    """None if the folder has no such file, or one that is somebody else's."""
    try:
        record = ExportRecord.model_validate_json((folder / EXPORT).read_bytes())
    except OSError, ValidationError:
        return None
    return record if record.is_within_its_folder() else None

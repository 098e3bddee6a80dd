"""One run of a comparison or a search."""

import hashlib
import json
import sys
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import cloudpickle

from recbole_poi.data.task import Task
from recbole_poi.models import registry
from recbole_poi.runs.folder import RunFolder
from recbole_poi.settings.merge import INCIDENTAL, Settings

Report = dict[str, Any]  # a run's result or, without a test, its valid figures


@dataclass(frozen=True)
class RunRequest:
    """Its folder is named for its settings, data and code, so the same request finds it again."""

    settings: Settings
    model: registry.Model
    task: Task
    root: Path
    test: bool = True

    @cached_property
    def folder(self) -> RunFolder:
        essential = {key: value for key, value in self.settings.items() if key not in INCIDENTAL}
        parts = [essential, self.task.fingerprint, self.model.code]
        digest = hashlib.sha256(json.dumps(parts, sort_keys=True).encode())
        return RunFolder(self.root / "{model}-{dataset}-{seed}-{0}".format(digest.hexdigest()[:10], **self.settings))

    def pickled_model(self) -> bytes:
        """A user's own code goes as it is in memory: a worker may not have its files, or may find them changed."""
        names = {file.name for file in self.model.files}
        sources = [(module, _file_of(module)) for module in list(sys.modules.values())] if names else []
        own = [module for module, file in sources if file.name in names and file.resolve() in self.model.files]
        for module in own:
            cloudpickle.register_pickle_by_value(module)
        try:
            return cloudpickle.dumps(self.model)
        finally:
            for name in {module.__name__ for module in own}:
                cloudpickle.unregister_pickle_by_value(sys.modules[name])


def _file_of(module: Any) -> Path:
    return Path(str(getattr(module, "__dict__", {}).get("__file__")))

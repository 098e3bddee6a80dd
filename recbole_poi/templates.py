"""Rendering our HTML pages. Every value is escaped, so ids and names stay text."""

from pathlib import Path
from typing import Any

from jinja2 import Environment


def render(template: Path, **values: Any) -> str:
    environment = Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    return environment.from_string(template.read_text(encoding="utf-8")).render(**values)

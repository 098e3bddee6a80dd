"""RecBole's syntax for ranges of counts."""

import re

import numpy as np

_INTERVAL = re.compile(r"([\[(])(-?(?:inf|\d+(?:\.\d*)?)),(inf|\d+(?:\.\d*)?)([\])])")


def parse_intervals(text: str) -> list[tuple[float, float]]:
    """RecBole's `[10,inf)` or `(1,5];[9,12]` as closed ranges of whole numbers."""
    ranges = []
    for part in re.sub(r"[\s']", "", text).split(";"):
        if not (match := _INTERVAL.fullmatch(part)):
            raise ValueError('Write an interval such as "[10,inf)"')
        opening, low, high, closing = match.groups()
        ranges.append(
            (
                np.floor(float(low)) + 1 if opening == "(" else float(low),
                np.ceil(float(high)) - 1 if closing == ")" else float(high),
            )
        )
    return ranges

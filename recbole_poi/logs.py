"""Sending the package's log somewhere for the length of a block."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager


class _Plain(logging.Formatter):
    """RecBole's messages carry terminal colours and line breaks."""

    def format(self, record: logging.LogRecord) -> str:
        return re.sub(r"\x1b\[[\d;]*m", "", super().format(record)).replace(": \n", ": ")


@contextmanager
def logging_to(handler: logging.Handler, pattern: str = "%(message)s") -> Iterator[None]:
    logger = logging.getLogger("recbole_poi")
    level = logger.level
    handler.setFormatter(_Plain(pattern))
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
        handler.close()

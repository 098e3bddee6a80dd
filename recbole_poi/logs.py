"""Sending the package's log somewhere for the length of a block."""

import logging
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from recbole_poi.printing import printable


class _Plain(logging.Formatter):
    """RecBole's messages carry terminal colours and line breaks, and users' ids may carry anything."""

    def format(self, record: logging.LogRecord) -> str:
        return printable(re.sub(r"\x1b\[[\d;]*m", "", super().format(record)).replace(": \n", ": "))


class LogFile(logging.FileHandler):
    """A full disk costs the log its lines, without a traceback for each. The next file that matters names the cause."""

    def handleError(self, record: logging.LogRecord) -> None:
        if not isinstance(sys.exc_info()[1], OSError):
            super().handleError(record)

    def close(self) -> None:
        with suppress(OSError):
            super().close()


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

"""Text on its way to a terminal or a picture."""

import re
import sys

# Controls other than the line feed, the marks that reverse the direction of writing, and what XML forbids.
_UNPRINTABLE = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def printable(text: str) -> str:
    """Spell out the characters that a terminal would obey, as in `\\x1b`."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def one_line(text: str) -> str:
    return printable(text).replace("\n", r"\n")


def shows_bars() -> bool:
    """Whether stderr can redraw a progress bar: a terminal or a notebook, and not a file or a pipe."""
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())

"""The `recbole-poi` command: arguments in, printing out. Heavy imports wait until a command runs."""

import logging
import os
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from importlib import import_module
from typing import Any

import recbole_poi
from recbole_poi.cli.arguments import help_for, parse
from recbole_poi.errors import in_words
from recbole_poi.logs import logging_to
from recbole_poi.own_process import keep_freed_memory, never_collected
from recbole_poi.printing import printable

_FUNCTIONS = {"models": "list_models"}  # `recbole_poi.models` is a package


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status: 2 for a failure that the user can mend."""
    try:
        words = sys.argv[1:] if argv is None else argv
        if page := help_for(words):
            _show(page)
            return 0
        command, arguments = parse(words)
        keep_freed_memory()
        # A user's model may print, and stdout is for results. The server's is its link, which no log should hold.
        printed = sys.stdout if command == "serve" else sys.stderr
        with logging_to(logging.StreamHandler(sys.stderr)), redirect_stdout(printed):
            result = _imported(command)(**arguments)
        if result is not None:
            _show(str(result))
        return 0
    except BrokenPipeError:  # the reader, such as `head`, has had enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except KeyboardInterrupt:
        print("\nInterrupted. With the same --output, `run --resume`, `compare` and `tune` go on.", file=sys.stderr)
        return 130
    except Exception as error:
        if (message := in_words(error)) is None:
            raise
        print(f"error: {printable(message)}", file=sys.stderr)
        return 2


@never_collected()
def _imported(command: str) -> Any:
    module = import_module("recbole_poi.cli.recommend") if command in ("recommend", "replay") else recbole_poi
    return getattr(module, _FUNCTIONS.get(command, command))


def _show(text: str) -> None:
    encoding = sys.stdout.encoding or "utf-8"
    try:
        print(printable(text).encode(encoding, "backslashreplace").decode(encoding), flush=True)
    except OSError as error:
        error.filename = "stdout"
        raise

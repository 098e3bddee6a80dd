"""The `recbole-poi` command: arguments in, printing out. Heavy imports wait until a command runs."""

import logging
import os
import sys
from collections.abc import Sequence

import recbole_poi
from recbole_poi.cli.arguments import parse
from recbole_poi.errors import InputError
from recbole_poi.logs import logging_to


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status: 2 for a mistake that the user can mend."""
    try:
        command, arguments = parse(sys.argv[1:] if argv is None else argv)
        with logging_to(logging.StreamHandler(sys.stderr)):
            if command == "recommend":
                from recbole_poi.cli.recommend import recommend

                recommend(**arguments)
            else:
                print(getattr(recbole_poi, command)(**arguments))
        return 0
    except BrokenPipeError:  # the reader, such as `head`, has had enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except (InputError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("\nInterrupted. With the same --output, `run --resume`, `compare` and `tune` go on.", file=sys.stderr)
        return 130
